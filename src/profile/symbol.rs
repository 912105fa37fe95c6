//! The names of C++ and Rust functions: demangled, shortened, and fitted to a width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const ANONYMOUS: &str = "(anonymous namespace)::";

/// Finishes what perf left mangled. A perf without a demangler is usual on a board.
pub fn demangle(name: String) -> String {
    let (symbol, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let plain = if symbol.starts_with("_R") || (symbol.starts_with("_ZN") && symbol.contains("17h")) {
        rust(symbol).or_else(|| cpp(symbol))
    } else if symbol.starts_with("_Z") {
        cpp(symbol)
    } else {
        half_demangled_rust(symbol)
    };
    plain.map(|plain| plain + suffix).unwrap_or(name)
}

fn rust(symbol: &str) -> Option<String> {
    rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"))
}

fn cpp(symbol: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}

/// A C++ demangler leaves Rust's escapes and hash in: `_$LT$T$GT$::fmt::h0123456789abcdef`.
fn half_demangled_rust(symbol: &str) -> Option<String> {
    let (path, hash) = symbol.rsplit_once("::h")?;
    if hash.len() != 16 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    if path.contains('<') {
        return Some(path.into());
    }
    let parts: String = symbol.split("::").map(|part| format!("{}{part}", part.len())).collect();
    rust(&format!("_ZN{parts}E"))
}

/// Without template arguments, parameters, traits and the compiler's suffixes.
pub fn shorten(name: &str) -> String {
    let name = without_clone_suffix(name.split("@@").next().unwrap_or(name))
        .replace(ANONYMOUS, "")
        .replace("__cxx11::", "");
    let short = strip_brackets(&without_trait(&name));
    if short.is_empty() { name } else { short }
}

/// The compiler's copies of one function, such as `parse.constprop.0`, differ from build to build.
pub fn without_clone_suffix(name: &str) -> &str {
    const MARKS: [&str; 7] = [" [clone ", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".cold"];
    &name[..MARKS.iter().filter_map(|mark| name.find(mark)).min().unwrap_or(name.len())]
}

/// `<Vec<T> as Drop>::drop` becomes `Vec<T>::drop`.
fn without_trait(name: &str) -> String {
    let Some(end) = name.starts_with('<').then(|| closing(name)).flatten() else { return name.into() };
    if !name[end + 1..].starts_with("::") {
        return name.into();
    }
    let inside = &name[1..end];
    let is_outermost = |&at: &usize| inside[..at].matches('<').count() <= inside[..at].matches('>').count();
    let cut = inside.match_indices(" as ").map(|(at, _)| at).find(is_outermost).unwrap_or(inside.len());
    format!("{}{}", &inside[..cut], &name[end + 1..])
}

fn strip_brackets(name: &str) -> String {
    let mut short = String::new();
    let mut rest = name;
    while let Some(at) = rest.find(['<', '(']) {
        short += &rest[..at];
        rest = &rest[at..];
        let operator = ["()", "<=>", "<<=", "<<", "<=", "<"].into_iter().find(|it| rest.starts_with(it));
        if let Some(operator) = operator.filter(|_| short.ends_with("operator")) {
            short += operator;
            rest = rest[operator.len()..].trim_start();
            continue;
        }
        let Some(end) = closing(rest) else { break };
        // Go's `pkg.(*T).f` and Python's `f (file.py:3)` and `<module>` need what is in the brackets.
        if short.is_empty() || short.ends_with(['.', ' ']) {
            short += &rest[..=end];
        } else if let Some(path) = short.strip_suffix("::") {
            short.truncate(path.len());
        }
        rest = &rest[end + 1..];
        rest = rest.strip_prefix(" const").unwrap_or(rest);
    }
    short + rest
}

/// The index of the bracket that closes the one with which `text` starts.
fn closing(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let (open, close) = if bytes[0] == b'<' { (b'<', b'>') } else { (b'(', b')') };
    let mut depth = 0;
    (0..bytes.len()).find(|&at| {
        let is_arrow = bytes[..=at].ends_with(b"->");
        depth += i32::from(bytes[at] == open) - i32::from(bytes[at] == close && !is_arrow);
        depth == 0
    })
}

/// Drops namespaces from the left until the name fits in `width` columns, and then cuts its end.
pub fn fit(short_name: &str, width: usize, ellipsis: &str) -> String {
    let mut name = short_name;
    while name.width() > width {
        match name.split_once("::") {
            // A closure is known only by the function around it.
            Some((_, inner)) if !inner.starts_with(['{', '_']) || inner.starts_with("_M_") => name = inner,
            _ => break,
        }
    }
    if name.width() <= width {
        return name.into();
    }
    let ellipsis = if width > ellipsis.width() + 1 { ellipsis } else { "" };
    let mut room = width - ellipsis.width();
    let fits = |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    name.chars().take_while(fits).chain(ellipsis.chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mangled_and_half_mangled_names_are_demangled() {
        for (given, expected) in [
            ("_ZN5shape4Mesh6refineEid", "shape::Mesh::refine"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            ("_$LT$a..B$u20$as$u20$c..D$GT$::fmt::h0123456789abcdef", "<a::B as c::D>::fmt"),
            ("<a::B as c::D>::fmt::h0123456789abcdef", "<a::B as c::D>::fmt"),
            ("_Z", "_Z"),
            ("net::handle", "net::handle"),
        ] {
            assert_eq!(demangle(given.into()), expected);
        }
    }

    #[test]
    fn short_names_keep_what_tells_functions_apart() {
        for (given, expected) in [
            ("std::vector<std::pair<int, int> >::push_back(int const&) const", "std::vector::push_back"),
            ("(anonymous namespace)::Hash::operator()", "Hash::operator()"),
            ("std::operator<< <char>(std::ostream&)", "std::operator<<"),
            ("Key::operator<", "Key::operator<"),
            ("Ptr<int>::operator->", "Ptr::operator->"),
            ("main::{lambda(int)#1}::operator()", "main::{lambda#1}::operator()"),
            ("<alloc::vec::Vec<T> as core::ops::drop::Drop>::drop", "alloc::vec::Vec::drop"),
            ("core::ptr::drop_in_place::<fn() -> u8>", "core::ptr::drop_in_place"),
            ("parse.constprop.0", "parse"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("go/build.(*reader).readByte", "go/build.(*reader).readByte"),
            ("<module> (app.py:3)", "<module> (app.py:3)"),
            ("broken<int", "broken<int"),
        ] {
            assert_eq!(shorten(given), expected);
        }
    }

    #[test]
    fn fitting_drops_namespaces_before_letters() {
        assert_eq!(fit("shape::Mesh::refine", 12, "…"), "Mesh::refine");
        assert_eq!(fit("shape::Mesh::refine", 5, "…"), "refi…");
        assert_eq!(fit("app::run::{{closure}}", 12, "…"), "run::{{clos…");
        assert_eq!(fit("计算总和", 5, "…"), "计算…");
        assert_eq!(fit("main", 0, "…"), "");
    }
}
