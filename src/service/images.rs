//! Images by reference: read from a path or a URL, judged by their content, and put into dsh's attachment store.

use super::Call;
use super::download::download;
use crate::base::error::{Code, Error, Result};
use crate::base::home::expand_tilde;
use crate::base::{limits, paths, text};
use crate::domain::event::{Image, Model};
use base64::prelude::*;
use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::{Path, PathBuf};
use tokio::sync::Semaphore;
use url::Url;

const TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];
/// Images of one message that load at once. dsh decodes them off its main thread.
const AT_ONCE: usize = 3;
const NAMES_COMPARED: usize = 10_000;
/// Images in memory at once, over all calls.
static LOADING: Semaphore = Semaphore::const_new(2 * AT_ONCE);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// Absolute, or from the session's folder
    path: Option<String>,
    url: Option<String>,
    name: Option<String>,
}

impl Attachment {
    pub fn at_path(path: String) -> Self {
        Self {
            path: Some(path),
            ..Self::default()
        }
    }

    pub fn at_url(url: String) -> Self {
        Self {
            url: Some(url),
            ..Self::default()
        }
    }
}

pub(super) fn too_large() -> Error {
    Code::TooLarge.error(format!(
        "it is over the limit of {} MiB for an image",
        limits::IMAGE_BYTES >> 20
    ))
}

fn invalid(fault: impl ToString) -> Error {
    Code::InvalidArgument.error(fault.to_string())
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let mut options = std::fs::OpenOptions::new();
    // Opening a FIFO would block, and the path's last link was resolved when it was judged.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(
        &mut options,
        (rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOFOLLOW).bits() as i32,
    );
    let file = options.read(true).open(path).map_err(invalid)?;
    // A folder on the way may have been swapped for a link since.
    #[cfg(target_os = "linux")]
    {
        let opened = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
        if std::fs::read_link(opened).map_err(invalid)? != path {
            return Err(invalid("it was moved while it was being opened"));
        }
    }
    let metadata = file.metadata().map_err(invalid)?;
    if !metadata.is_file() {
        return Err(invalid("it is not a regular file"));
    }
    if metadata.len() > limits::IMAGE_BYTES as u64 {
        return Err(too_large());
    }
    // It may still grow while it is read.
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limits::IMAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(invalid)?;
    if bytes.len() > limits::IMAGE_BYTES {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

fn locate(given: &str, folder: &Path) -> Result<PathBuf> {
    let path = match Url::parse(given) {
        Ok(url) if url.scheme() == "file" => url
            .to_file_path()
            .map_err(|()| invalid("it is not a file on this machine"))?,
        _ => folder.join(expand_tilde(given)),
    };
    Ok(path)
}

/// The file beside `missing` whose name it is most likely a slip for. A screenshot's name has
/// spaces that look like the plain one.
fn near_name(missing: &Path) -> Option<String> {
    let wanted = missing.file_name()?.to_str()?;
    let entries = missing.parent()?.read_dir().ok()?.take(NAMES_COMPARED);
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let distances = names.map(|name| (strsim::levenshtein(&name, text::head(wanted, 255)), name));
    distances
        .min()
        .filter(|(distance, _)| *distance <= 2)
        .map(|(_, name)| name)
}

impl Call {
    /// Stores all of a message's images, or fails for the first bad one.
    pub(super) async fn store_images(
        &self,
        attachments: &[Attachment],
        folder: &Path,
        model: &Model,
    ) -> Result<Vec<Image>> {
        if !attachments.is_empty() && !self.parts().host.takes_images(model).await? {
            let hint = "Choose a model that does with session_select_model, or send text only.";
            return Err(invalid(format!("model {} does not take images", model.model)).hint(hint));
        }
        let store = async |attachment: &Attachment| {
            self.store_image(attachment, folder).await.map_err(|error| {
                let source = attachment
                    .path
                    .as_ref()
                    .or(attachment.url.as_ref())
                    .map_or("", |source| source);
                Error {
                    error: format!(
                        "nothing was sent: attachment {}: {}",
                        text::quote(source),
                        error.error
                    ),
                    ..error
                }
            })
        };
        stream::iter(attachments)
            .map(store)
            .buffered(AT_ONCE)
            .try_collect()
            .await
    }

    /// The real path of a file. A near name is offered only from a folder that the caller may read.
    async fn existing(&self, path: PathBuf) -> Result<PathBuf> {
        let error = match paths::real(path.clone()).await {
            Ok(real) => return Ok(real),
            Err(cause) => invalid(format!("it cannot be opened: {cause}")),
        };
        let beside = path.clone();
        if let Some(name) = tokio::task::spawn_blocking(move || near_name(&beside)).await?
            && let Some(folder) = path.parent()
            && let Ok(folder) = paths::real(folder.to_owned()).await
            && self.check_file(&folder.join(&name)).await.is_ok()
        {
            return Err(error.hint(format!("That folder has {}.", text::quote(&name))));
        }
        Err(error.hint("Give a file on the machine that runs dsh: absolute, or relative to the session's folder."))
    }

    async fn store_image(&self, attachment: &Attachment, folder: &Path) -> Result<Image> {
        let _loading = LOADING.acquire().await;
        let (source, bytes) = match (
            attachment.path.as_deref(),
            attachment.url.as_deref().map(str::trim),
        ) {
            (None, Some(url)) if !url.starts_with("file:") => {
                let url = Url::parse(url)
                    .map_err(|error| invalid(format!("it is not a URL: {error}")))?;
                (
                    PathBuf::from(url.path()),
                    download(url, &self.config().attachment_allowed_hosts).await?,
                )
            }
            (Some(given), None) | (None, Some(given)) => {
                let path = self.existing(locate(given, folder)?).await?;
                self.check_file(&path).await?;
                (
                    path.clone(),
                    tokio::task::spawn_blocking(move || read_file(&path))
                        .await
                        .map_err(invalid)??,
                )
            }
            _ => return Err(invalid("give exactly one of path or url")),
        };
        let media_type = infer::get(&bytes)
            .map(|kind| kind.mime_type())
            .filter(|kind| TYPES.contains(kind));
        let media_type = media_type.ok_or_else(|| {
            invalid("not a recognized image").hint("Give a PNG, JPEG, WebP or GIF.")
        })?;
        let name = attachment
            .name
            .as_deref()
            .or(source.file_name().and_then(|name| name.to_str()))
            .unwrap_or("image");
        self.parts()
            .host
            .save_image(
                BASE64_STANDARD.encode(bytes),
                media_type,
                text::head(name, 200),
            )
            .await
    }
}
