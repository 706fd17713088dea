//! The actors. All run on one thread, and know nothing of MCP or HTTP.
//!
//! An actor's state sits in its [`supervisor::Handle`]. Only the actor's own module can change it,
//! and anyone on the thread may read it. That makes a read free of messages, and lets waiters
//! outlive an actor that panics.
//!
//! actix mailboxes are no real limit, so none is relied on: the gateway bounds open calls, and all
//! that can queue at a child comes from an open call or from dsh's event feed, which is read no
//! faster than this thread works.

pub mod approval;
pub mod changes;
pub mod folder;
pub mod gateway;
pub mod session;
pub mod submission;
pub mod supervisor;
