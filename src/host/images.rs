//! Calls to dsh's attachment store.

use super::Host;
use crate::base::error::Result;
use crate::domain::event::{Image, Model};
use serde_json::json;

impl Host {
    pub async fn save_image(&self, base64: String, media_type: &str, name: &str) -> Result<Image> {
        let mut params = json!({"mediaType": media_type, "name": name});
        params["data"] = base64.into();
        self.call("image.save", params).await
    }

    /// Where dsh keeps an image, and its bytes in base64 if they are wanted.
    pub async fn read_image(
        &self,
        image: &Image,
        with_data: bool,
    ) -> Result<(Option<String>, String)> {
        let params = json!({"image": image, "withData": with_data});
        self.call("image.read", params).await
    }

    pub async fn takes_images(&self, model: &Model) -> Result<bool> {
        let kinds: Option<Vec<String>> = self.call("model.modalities", json!(model)).await?;
        Ok(kinds.is_none_or(|kinds| kinds.iter().any(|kind| kind == "image")))
    }
}
