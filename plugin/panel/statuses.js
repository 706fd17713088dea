// Generated from the Rust types by `UPDATE=1 cargo test`.

export const UNFINISHED = ["running","pending","parked"];
export const SETTLED = ["completed","errored","blocked","cancelled","interrupted"];
