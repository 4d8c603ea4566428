//! The JUnit and HTML reports.

mod common;

use arcspec::Rule;
use arcspec::failure::{Failure, Position, Symptom};
use arcspec::report::{Finding, Report, RuleResult, Verdict, html, junit};
use common::{arcspec, run, test_port};
use roxmltree::{Document, Node};
use std::fs::read_to_string;

const HOSTILE: &str = "<script>x</script> & \"q\" 'a' ]]> */ --> \x1b[31m\x07\0\r\u{ffff}é";
const SHOWN: &str = r#"<script>x</script> & "q" 'a' ]]> */ --> \u{1b}[31m\u{7}\u{0}\r\u{ffff}é"#;

fn finding(rule: Rule, observed: &str, script: &str, step: u64) -> Finding {
    Finding {
        failure: Failure {
            rule,
            symptom: Symptom::Late,
            expected: "something else".into(),
            observed: observed.into(),
            position: Position { step, in_cleanup: false },
        },
        script: script.parse().unwrap(),
        modes: Vec::new(),
        mode: 0,
        reproducible: true,
    }
}

/// A report with one rule for each verdict, and `text` wherever a user or a port has a say.
fn report(text: &str) -> Report {
    let verdicts = [
        (Rule::PoolDrain, Verdict::Failed),
        (Rule::PoolKeep, Verdict::Passed),
        (Rule::PoolOrder, Verdict::Differs),
        (Rule::WeakLoad, Verdict::Known),
        (Rule::WeakZero, Verdict::UnexpectedPass),
        (Rule::WeakCopy, Verdict::Skipped(text.into())),
    ];
    let result = |(rule, verdict): (Rule, _)| RuleResult {
        rule,
        basis: rule.basis(),
        verdict,
        exercised: 1234,
    };
    let script = "push p; a = new; repeat 3 { retain-autorelease a; push q; pop q }; pop p";
    let broken = [Rule::PoolDrain, Rule::PoolOrder, Rule::WeakLoad];
    Report {
        unselected: Vec::new(),
        target: text.into(),
        family: text.into(),
        seed: 5,
        strict: false,
        programs: 10,
        calls: 100,
        seconds: 0.5,
        rules: verdicts.map(result).into(),
        findings: broken.map(|rule| finding(rule, text, script, 9)).into(),
    }
}

fn all<'a>(document: &'a Document, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    document.descendants().filter(move |node| node.has_tag_name(tag))
}

/// Each test case, as its name and the tags inside it.
fn cases(document: &Document) -> Vec<String> {
    let case = |case: Node| {
        let tags = case
            .children()
            .filter(Node::is_element)
            .map(|child| format!(" {}", child.tag_name().name()));
        case.attribute("name").unwrap().to_owned() + &String::from_iter(tags)
    };
    all(document, "testcase").map(case).collect()
}

#[test]
fn junit_fails_just_what_fails_the_check() {
    let xml = junit(&[report("lib.so")], None);
    let document = Document::parse(&xml).unwrap();
    let expected = [
        "pool.drain failure",
        "pool.keep",
        "pool.order system-out",
        "weak.load skipped system-out",
        "weak.zero failure",
        "weak.copy skipped",
    ];
    assert_eq!(cases(&document), expected);
    let suite = all(&document, "testsuite").next().unwrap();
    let totals = ["tests", "failures", "errors"].map(|name| suite.attribute(name).unwrap());
    assert_eq!(totals, ["6", "2", "0"]);
    assert!(all(&document, "failure").next().unwrap().text().unwrap().contains("    pop p"));
}

#[test]
fn junit_has_an_error_if_nothing_was_checked() {
    let mut report = report("lib.so");
    report.rules.drain(..5);
    let xml = junit(&[report], None);
    assert_eq!(cases(&Document::parse(&xml).unwrap()), ["weak.copy skipped", "check error"]);
}

#[test]
fn names_and_output_stay_text_in_junit() {
    let xml = junit(&[report(HOSTILE)], Some(HOSTILE));
    let document = Document::parse(&xml).unwrap();
    let first = |tag| all(&document, tag).next().unwrap();
    for (tag, attribute) in [
        ("testsuite", "name"),
        ("property", "value"),
        ("testcase", "classname"),
        ("failure", "message"),
        ("error", "message"),
    ] {
        assert_eq!(first(tag).attribute(attribute), Some(SHOWN), "{tag}");
    }
    for tag in ["failure", "system-out", "error"] {
        assert!(first(tag).text().unwrap().contains(SHOWN), "{tag}");
    }
    assert_eq!(all(&document, "skipped").last().unwrap().attribute("message"), Some(SHOWN));
}

#[test]
fn names_and_output_stay_text_in_html() {
    // The plain name has a slash too, so that both pages show a file's name and its path.
    let [plain, hostile] =
        ["a/b", HOSTILE].map(|text| html(&[report(text), report(text)], Some(text)));
    let tags = |page: &str| -> Vec<String> {
        let tag = |rest: &str| rest.split_once('>').unwrap().0.to_owned();
        page.split('<').skip(1).map(tag).collect()
    };
    assert_eq!(tags(&hostile), tags(&plain));
    assert!(!hostile.contains(|c: char| c.is_control() && c != '\n'));
    let escaped =
        r"&lt;script&gt;x&lt;/script&gt; &amp; &quot;q&quot; 'a' ]]&gt; */ --&gt; \u{1b}[31m";
    assert!(hostile.contains(&format!("<dd class=\"said\">{escaped}")));
}

#[test]
fn html_marks_the_failing_statement_and_draws_its_pools() {
    let page = html(&[report("lib.so")], None);
    for part in [
        "repeat 3 { retain-autorelease a; push q; <mark>pop q</mark> }",
        "The model before <code>pop q</code> (i = 1)",
        "page 1 · 4/505 hot",
        "page 1 · 3/505 hot",
        ">a ×2<",
        ">a: 3<",
        "1,234",
        "pool.drain-1.c",
        "#include &lt;",
    ] {
        assert!(page.contains(part), "{part} is not in:\n{page}");
    }
}

#[test]
fn html_links_only_to_itself() {
    let mut report = report("lib.so");
    report.findings.extend([
        finding(Rule::PoolDrain, "a leak", "soak 10\na = new", 0),
        finding(Rule::PoolDrain, "a race", "race 10\n{ load w }\n{ release a }", 0),
    ]);
    let page = html(&[report.clone(), report], None);
    for outside in ["<script", "<link", "src=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
    let links: Vec<_> = page.split("href=\"").skip(1).collect();
    assert_eq!(links.len(), 8);
    for link in links {
        let (id, _) = link.strip_prefix('#').unwrap().split_once('"').unwrap();
        assert_eq!(page.matches(&format!("id=\"{id}\"")).count(), 1, "{id}");
    }
    assert!(page.contains(">lib.so (1)</th>") && page.contains(">lib.so (2)</th>"));
}

#[test]
fn reports_are_written_after_a_crash_and_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let [xml, page] = ["new/report.xml", "other/report.html"].map(|name| folder.path().join(name));
    let mut check = arcspec();
    check.arg("check").arg(test_port()).arg("missing<&>.so");
    check.args(["--seed=1", "--cases=300", "--without=bulk,races,soaks", "--fail-fast"]);
    check.arg("--junit").arg(&xml).arg("--html").arg(&page);
    run(check.env("ARC_TEST_VARIANT", "release_null_crashes")).exits(2);

    let xml = read_to_string(xml).unwrap();
    let cases = cases(&Document::parse(&xml).unwrap());
    assert!(cases.contains(&"safety.crash failure".into()), "{cases:?}");
    assert_eq!(cases.last().unwrap(), "check error");
    let page = read_to_string(page).unwrap();
    for part in [
        "The check did not finish",
        "missing&lt;&amp;&gt;.so",
        "Does not conform",
        "SIGSEGV",
        "<mark>",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
