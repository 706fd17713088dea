//! Fitting a poll's rows into one reply. Prose goes first, then the rest of the evidence, and ids only when a reply
//! cannot hold them all.

use crate::base::text;
use crate::tools::evidence::Evidence;
use crate::tools::paging::BODY_BYTES;
use crate::tools::pending::Pending;
use crate::tools::result::{JobResult, Shown};
use std::cmp::Reverse;

/// A row that would keep less of its answer than this drops its routine evidence for it.
const LEAST_TAIL_BYTES: usize = 100;
const TAIL_MEMBER: &str = r#","assistantTail":"""#;

fn bytes(row: &JobResult) -> usize {
    text::json(row).len() + 1
}

pub fn fit(rows: Vec<Shown>) -> Vec<Shown> {
    let whole: Vec<usize> = rows.iter().map(|row| row.bytes() + 1).collect();
    if whole.iter().sum::<usize>() <= BODY_BYTES {
        return rows;
    }
    let results: Vec<JobResult> = rows.iter().map(Shown::result).collect();
    let mut least: Vec<JobResult> = results.iter().map(essentials).collect();
    let mut spare = BODY_BYTES.saturating_sub(squeeze(&mut least));
    // The rows that want least go first, so that what they leave is shared by the others.
    let mut order: Vec<_> = results.into_iter().zip(least).enumerate().collect();
    order.sort_by_cached_key(|(at, (_, least))| whole[*at].saturating_sub(bytes(least)));
    let mut fitted = rows;
    for (done, (at, (result, least))) in order.into_iter().enumerate() {
        let floor = bytes(&least);
        let budget = floor + spare / (fitted.len() - done);
        if whole[at] > budget {
            fitted[at] = grow(least, result, budget).into();
        }
        spare = (spare + floor).saturating_sub(fitted[at].bytes() + 1);
    }
    fitted
}

/// What a caller needs to know which job it is and whether it went well. An unsettled row has nothing else.
fn essentials(whole: &JobResult) -> JobResult {
    if whole.ok.is_none() {
        return whole.clone();
    }
    JobResult {
        session_id: whole.session_id.clone(),
        request_id: whole.request_id.clone(),
        status: whole.status,
        ok: whole.ok,
        problems: whole.problems.clone(),
        limit: whole.limit,
        error: whole
            .error
            .as_ref()
            .map(|error| text::head_within(error, 100).to_owned()),
        evidence: whole.evidence.clone().failures(),
        truncated: Some(true),
        ..JobResult::default()
    }
}

/// Takes more from the largest rows until all fit, and returns their size.
fn squeeze(rows: &mut [JobResult]) -> usize {
    let steps: [fn(&mut JobResult, usize); 4] = [
        |row, _| row.activity = None,
        |row, at| {
            row.request_id = None;
            row.index = Some(at);
            if row.waits_on.iter().next().is_none() {
                row.session_id = None;
            }
        },
        |row, _| {
            row.error = None;
            row.evidence = Evidence::default();
            row.phase = None;
        },
        |row, _| {
            row.session_id = None;
            row.waits_on = Pending::default();
        },
    ];
    let mut total = rows.iter().map(bytes).sum();
    for step in steps {
        let mut order: Vec<usize> = (0..rows.len()).collect();
        order.sort_by_cached_key(|at| Reverse(bytes(&rows[*at])));
        for at in order {
            if total <= BODY_BYTES {
                return total;
            }
            total -= bytes(&rows[at]);
            step(&mut rows[at], at);
            total += bytes(&rows[at]);
        }
    }
    total
}

/// All of `whole` but the start of its answer if `budget` allows, or else `least` with the end of the answer.
fn grow(least: JobResult, mut whole: JobResult, budget: usize) -> JobResult {
    let Some(answer) = whole.assistant_tail.take() else {
        return least;
    };
    whole.truncated = Some(true);
    let room = |row: &JobResult| budget.saturating_sub(bytes(row) + TAIL_MEMBER.len());
    let mut row = if room(&whole) >= LEAST_TAIL_BYTES {
        whole
    } else {
        least
    };
    let tail = text::tail_within(&answer, room(&row));
    row.assistant_tail = (!tail.is_empty()).then(|| tail.to_owned());
    row
}
