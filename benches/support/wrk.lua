-- Sends the calls of a plan in turn, each with an id of its own, and checks every reply against the call it answers.
-- It keeps its own times: wrk's include the opening of connections, and add samples that were never taken.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long nanoseconds; } bench_time;
  int clock_gettime(int clock, bench_time *time);
]])

local MONOTONIC, FIRST_ID, LEAD_IN_MS = 1, 100000000, 250
local time = ffi.new("bench_time")

local function now()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanoseconds) / 1e6
end

local plan, sent, sent_at, opens_at = {}, 0, {}, nil
-- Globals, so that done() can read them from the thread.
replies, wrong, first_wrong, latencies, window_ms = 0, 0, "", {}, 0

-- The plan holds three fields to a call, each ended by a zero byte: the request before its id, the request after
-- its id, and what the reply must contain.
function init(args)
  for before, after, expected in assert(io.open(args[1], "rb")):read("*a"):gmatch("(%Z+)%z(%Z+)%z(%Z+)%z") do
    plan[#plan + 1] = { before = before, after = after, expected = expected }
  end
  opens_at = now() + LEAD_IN_MS
end

function request()
  sent = sent + 1
  local call = plan[sent % #plan + 1]
  sent_at[sent] = now()
  return call.before .. (FIRST_ID + sent) .. call.after
end

function response(status, _, body)
  local at = now()
  local _, before_id = body:find('"id":', 1, true)
  local number = (before_id and tonumber(body:sub(before_id + 1, before_id + 9)) or 0) - FIRST_ID
  local started = sent_at[number]
  replies = replies + 1
  if status ~= 200 or not started or not body:find(plan[number % #plan + 1].expected, 1, true) or body:find('"isError":true', 1, true) then
    wrong = wrong + 1
    if wrong == 1 then first_wrong = status .. " " .. body end
    return
  end
  sent_at[number] = false
  if started >= opens_at then
    latencies[#latencies + 1] = at - started
    window_ms = at - opens_at
  end
end

local only_thread

function setup(thread)
  only_thread = thread
end

function done(summary)
  local busy = os.clock() * 1e6 / summary.duration
  local times, errors = only_thread:get("latencies"), summary.errors
  table.sort(times)
  print(string.format(
    'result: {"replies":%d,"wrong":%d,"timed":%d,"windowMs":%f,"p99":%f,"busy":%f}\n%s',
    only_thread:get("replies"), only_thread:get("wrong") + errors.connect + errors.read + errors.write,
    #times, only_thread:get("window_ms"), times[math.ceil(#times * 0.99)] or 0, busy, only_thread:get("first_wrong")
  ))
end
