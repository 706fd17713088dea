//! The `plugin/` folder: the shim, the client module and the panel. Release builds embed it; debug builds read it
//! from the checkout, so that editing it needs no rebuild.

#[derive(rust_embed::Embed)]
#[folder = "plugin/"]
pub struct Package;
