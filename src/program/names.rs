//! The names of functions, as people write them.

/// A function's name without template arguments, parameters and clone suffixes.
pub fn plain_name(function: &str) -> String {
    let function = function.replace("(anonymous namespace)::", "");
    let (path, operator) = match function.find("operator") {
        Some(at) if !function[at + 8..].starts_with(|c: char| c.is_alphanumeric() || c == '_') => {
            let symbol = &function[at + 8..];
            let length = if symbol.starts_with("()") { 2 } else { symbol.find('(').unwrap_or(symbol.len()) };
            (&function[..at], &function[at..at + 8 + length])
        }
        _ => (&*function, ""),
    };
    let mut depth = 0;
    let mut plain = String::new();
    for c in path.chars() {
        match c {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = 0.max(depth - 1),
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    if depth == 0 {
        plain += operator;
    }
    let plain = plain.trim().trim_end_matches(" const");
    let plain = if operator.is_empty() { plain.rsplit(' ').next().unwrap_or(plain) } else { plain };
    plain.split(['.', '@']).next().unwrap_or(plain).into()
}

/// The last part of a function's name, as a call in the source spells it.
pub fn short_name(function: &str) -> String {
    plain_name(function).rsplit("::").next().unwrap_or_default().into()
}

/// `__GI___libc_free` as the program calls it: `free`.
pub fn public_name(function: &str) -> String {
    let plain = plain_name(function);
    let prefixes = ["__GI_", "__libc_", "__interceptor_", "__isoc99_", "_IO_"];
    let name = prefixes.iter().fold(&*plain, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    let variants = ["_avx", "_evex", "_sse", "_chk", "_erms", "_generic", "_asimd", "_sve"];
    let has_variants = name.starts_with('_') && !name.starts_with("__stack_chk");
    let variant = variants.iter().filter_map(|variant| name.find(variant)).min().filter(|_| has_variants);
    let name = &name[..variant.unwrap_or(name.len())];
    if name == "cfree" { "free" } else { name.trim_start_matches('_') }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_decoration() {
        for (full, plain) in [
            ("parse.constprop.0", "parse"),
            ("strlen@plt", "strlen"),
            ("int ns::Box<std::pair<int, int> >::get(int) const", "ns::Box::get"),
            ("(anonymous namespace)::load(char const*) [clone .cold]", "load"),
            ("Grid::operator[](unsigned long)", "Grid::operator[]"),
            ("operator delete(void*)", "operator delete"),
            ("app::main::{closure#0}", "app::main::{closure#0}"),
        ] {
            assert_eq!(plain_name(full), plain);
        }
        let public =
            ["__GI___libc_free", "__memmove_avx_unaligned_erms", "__strcpy_chk@plt", "__stack_chk_fail"]
                .map(public_name);
        assert_eq!(public, ["free", "memmove", "strcpy", "stack_chk_fail"]);
    }
}
