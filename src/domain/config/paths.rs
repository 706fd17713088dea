//! The settings that list paths.

use std::path::Path;

/// The default of `hiddenPaths`.
pub const HIDDEN: &[&str] = &[
    // Keys.
    "~/.ssh",
    "~/.gnupg",
    "~/.aws",
    "~/.azure",
    "~/.kube",
    "~/.docker",
    "~/.netrc",
    "~/.npmrc",
    "~/.pypirc",
    "~/.git-credentials",
    "~/.password-store",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.gem/credentials",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.local/share/keyrings",
    "~/.local/share/uv/credentials",
    "/etc/shadow",
    // Browsers' profiles, which hold dsh's login cookie.
    "~/.mozilla",
    "~/.config/chromium",
    "~/.config/google-chrome",
    // MCP clients' settings, which may hold a token of ours.
    "~/.claude.json",
    "~/.claude/.credentials.json",
    "~/.claude/settings.json",
    "~/.codex/auth.json",
    "~/.codex/config.toml",
    "~/.cursor/mcp.json",
    "~/.gemini",
    "~/.config/Claude",
    "~/.config/Code/User",
    "~/.config/opencode",
    // Sockets through which a program can be started outside.
    "$SSH_AUTH_SOCK",
    "$XDG_RUNTIME_DIR",
    "/run/user/$UID",
    "/run/dbus",
    "/run/systemd/private",
    "/run/docker.sock",
    "/run/containerd",
    "/run/podman",
    "/run/screen",
    "/tmp/tmux-$UID",
    "/tmp/.X11-unix",
];

/// The default of `readablePaths`.
pub const READABLE: &[&str] = &[
    "~/.gitconfig",
    "~/.config/git",
    "~/.local/bin",
    "~/.local/lib",
    "~/.cargo",
    "~/.rustup",
    "~/.nvm",
    "~/.volta",
    "~/.bun",
    "~/.deno",
    "~/.local/share/fnm",
    "$XDG_RUNTIME_DIR/fnm_multishells",
    "~/.local/share/pnpm",
    "~/.pyenv",
    "~/.local/share/uv",
    "~/.local/share/pipx",
    "~/miniconda3",
    "~/miniforge3",
    "~/go/bin",
    "~/go/pkg",
    "~/.rbenv",
    "~/.gem",
    "~/.sdkman",
    "~/.m2/repository",
    "~/.asdf",
    "~/.local/share/mise",
    "~/.nix-profile",
];

/// Whether an entry of `hiddenPaths` or `readablePaths` can name a place.
pub fn is_entry(entry: &str) -> bool {
    entry == "~"
        || entry.starts_with("~/")
        || entry.starts_with('$')
        || Path::new(entry).is_absolute()
}
