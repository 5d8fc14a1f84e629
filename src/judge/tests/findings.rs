use crate::model::check::{Check, Class};
use crate::model::finding::{Findings, Tally};
use crate::model::report::Verdict;

#[test]
fn only_routine_findings_make_a_result_merely_unusable() {
    for check in Check::all() {
        let expected = if check.class() == Class::Routine { Verdict::Unusable } else { Verdict::Untrusted };
        assert_eq!(Findings::one(Check::MissingFile, "a").with(check, "b").verdict(), expected, "{check}");
    }
    assert_eq!(Findings::default().verdict(), Verdict::Trusted);
}

#[test]
fn one_check_has_one_finding_with_a_count_and_ten_examples() {
    let tally = |count| (0..count).map(|n| n.to_string()).collect::<Tally>();
    assert_eq!((tally(11).count, tally(11).examples.len()), (11, 10));
    let mut findings = Findings::default();
    for (count, cause) in [(7, "first"), (0, "none"), (5, "second"), (5, "second")] {
        findings.add_tally(Check::ForeignEntry, &tally(count), |_| cause.into());
    }
    let [finding] = &findings.into_iter().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!((&*finding.message, finding.count, finding.examples.len()), ("first; second", 12, 10));
}

#[test]
fn a_runbook_is_the_checks_heading() {
    assert_eq!(Check::ForeignEntry.runbook(), "checks.md#foreign-entry");
}
