//! Recognises a file that holds secrets, by its name.

/// Whether a file of this name usually holds a key, a password or a token.
pub fn is_secret_file(path: &str) -> bool {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let name = parts.last().copied().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if extension == "pub"
        || matches!(name, "known_hosts" | "authorized_keys")
        || parts.ends_with(&[".ssh", "config"])
    {
        return false;
    }
    let folders = [".ssh", ".gnupg", ".aws", ".kube", ".password-store", "system-connections"];
    let names = [".netrc", ".pgpass", ".git-credentials", ".pypirc", ".npmrc", ".env", "credentials.toml"];
    let beginnings = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".env.", "wpa_supplicant.conf"];
    parts.iter().any(|part| folders.contains(part))
        || names.contains(&name)
        || beginnings.iter().any(|beginning| name.starts_with(beginning))
        || matches!(extension, "pem" | "key" | "p12" | "pfx" | "ppk" | "jks" | "keytab" | "kdbx")
        || (name.contains("_host_") && name.ends_with("_key"))
        || (parts.contains(&"etc") && matches!(name.trim_end_matches('-'), "shadow" | "gshadow"))
        || (parts.contains(&"proc") && name == "environ")
        || parts.windows(2).any(|pair| pair == ["ssl", "private"] || pair == [".docker", "config.json"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_files_are_told_from_their_neighbours() {
        for path in
            ["/root/.ssh/id_ed25519", "~/.ssh/work", "/etc/./shadow", "tls/server.key", "/proc/1/environ"]
        {
            assert!(is_secret_file(path), "{path}");
        }
        for path in ["/root/.ssh/id_rsa.pub", ".ssh/config", "/etc/passwd", "src/shadow.c", "src/key.c"] {
            assert!(!is_secret_file(path), "{path}");
        }
    }
}
