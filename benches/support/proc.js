// What Linux knows of a process.

import { execFileSync } from 'node:child_process';
import fs from 'node:fs';

const TICK_MS = 1000 / Number(execFileSync('getconf', ['CLK_TCK']));

/**
 * The CPU time that these processes have used so far, in all their threads, user and system.
 * @param {number[]} pids
 */
export function cpuMs(pids) {
  let ticks = 0;
  for (const pid of pids) {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'utf8');
    const [user, system] = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 13);
    ticks += Number(user) + Number(system);
  }
  return ticks * TICK_MS;
}

/** @type {(pid: number, field: string) => number} */
const statusKib = (pid, field) =>
  Number(
    new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(
      fs.readFileSync(`/proc/${pid}/status`, 'utf8'),
    )?.[1],
  );

/** @param {number} pid */
export const residentKib = (pid) => statusKib(pid, 'VmRSS');

/**
 * What is resident, without the pages of its binary and libraries.
 * @param {number} pid
 */
export const ownKib = (pid) => statusKib(pid, 'RssAnon');

/**
 * The most that it has ever had resident.
 * @param {number} pid
 */
export const peakKib = (pid) => statusKib(pid, 'VmHWM');
