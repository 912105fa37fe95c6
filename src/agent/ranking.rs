//! The suspects after the model has had its say. It may reorder those that are not proven.

use super::fix::TestedFix;
use crate::protocol::triage::{Basis, Report, Site, Suspect};

/// A choice that no run bears out moves a suspect only among these first ones, so it pushes none out of them.
const MAX_MOVED_RANK: usize = 5;

/// `chosen` is a line of the function that the model suspects, and `fixed` the place of the fix that passed.
pub(super) fn rank(
    report: &Report,
    chosen: Option<&Site>,
    fixed: Option<(&TestedFix, Site)>,
) -> Vec<Suspect> {
    let mut suspects = report.suspects.clone();
    let proven = suspects.iter().take_while(|it| it.basis == Basis::Proven).count();
    let settled = proven.max(usize::from(report.cause.is_some())).min(suspects.len());
    if let Some((fix, site)) = fixed {
        let is_changed = |it: &Suspect| {
            it.site.file == site.file
                && it.site.line.is_some_and(|line| (fix.line..=fix.last_line).contains(&line))
        };
        if !suspects[..settled].iter().any(is_changed) {
            suspects.retain(|it| !is_changed(it));
            let why = "was changed by a fix with which the failure is gone".into();
            suspects.insert(settled, Suspect { site, basis: Basis::Observed, why });
        }
    } else if let Some(chosen) = chosen {
        let movable = settled..suspects.len().min(MAX_MOVED_RANK).max(settled);
        let at = |is_it: &dyn Fn(&Site) -> bool| movable.clone().find(|&at| is_it(&suspects[at].site));
        let in_function = |it: &Site| (&it.file, &it.function) == (&chosen.file, &chosen.function);
        if let Some(at) = at(&|it| it.is_same_line(chosen)).or_else(|| at(&in_function)) {
            suspects[settled..=at].rotate_right(1);
        }
    }
    suspects
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(line: u32) -> Site {
        Site { file: Some("/a.c".into()), line: Some(line), function: format!("f{line}"), code: None }
    }

    #[test]
    fn the_model_reorders_the_first_five_and_displaces_no_proven_suspect() {
        let ranked = |first: Basis, chosen: u32, fixed: Option<u32>| {
            let basis = |line| if line == 1 { first } else { Basis::Inferred };
            let suspects =
                (1..=6).map(|line| Suspect { site: site(line), basis: basis(line), why: String::new() });
            let report = Report { suspects: suspects.collect(), ..Report::default() };
            let (line, none) = (fixed.unwrap_or(0), String::new);
            let fix = TestedFix {
                path: none(),
                line,
                last_line: line,
                new_text: none(),
                diff: none(),
                shows: none(),
                passing: 0,
            };
            let ranked = rank(&report, Some(&site(chosen)), fixed.map(|line| (&fix, site(line))));
            ranked.iter().map(|it| it.site.line.unwrap().to_string()).collect::<String>()
        };
        assert_eq!(ranked(Basis::Inferred, 3, None), "312456");
        assert_eq!(ranked(Basis::Proven, 3, None), "132456");
        assert_eq!(ranked(Basis::Inferred, 6, None), "123456");
        assert_eq!(ranked(Basis::Inferred, 3, Some(9)), "9123456");
        assert_eq!(ranked(Basis::Proven, 3, Some(6)), "162345");
    }
}
