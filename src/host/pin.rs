//! Calls that hold a session to what was judged.

use super::Host;
use crate::base::error::Result;
use serde_json::json;
use std::path::Path;

impl Host {
    /// From now on dsh runs no tool in `cwd` while that path leads anywhere but to `real`.
    pub async fn pin_folder(&self, cwd: &Path, real: &Path) -> Result<()> {
        let params = json!({"cwd": cwd, "real": real});
        self.tell("folder.pin", params).await
    }
}
