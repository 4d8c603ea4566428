//! The JUnit and HTML reports.

use super::{Finding, Report, RuleResult, Verdict, html, junit};
use crate::port::library::Family;
use crate::trace::{Check, Failure, Position, Rule, Stack, Symptom};
use roxmltree::{Document, Node};

const HOSTILE: &str = "<script>x</script> & \"q\" 'a' ]]> */ --> \x1b[31m\x07\0\r\u{ffff}é";
const SHOWN: &str = r#"<script>x</script> & "q" 'a' ]]> */ --> \u{1b}[31m\u{7}\u{0}\r\u{ffff}é"#;

fn finding(rule: Rule, observed: &str, script: &str, step: u64) -> Finding {
    let position = Position { step, in_cleanup: false };
    let mut failure =
        Failure::new((rule, Symptom::Late, Check::Returns), "something else", observed, position);
    failure.stacks =
        [Stack { frames: vec![observed.into()], ..Stack::new("it crashes", Vec::new()) }].into();
    Finding {
        cause: Some(observed.into()),
        saved: Some(observed.into()),
        ..Finding::new(failure, script.parse().unwrap())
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
        family: Family::CPort,
        not_checked: vec![text.into()],
        lacks_required: false,
        unfinished: None,
        seed: 5,
        strict: false,
        programs: 10,
        calls: 100,
        schedules: 0,
        parallel_rounds: 0,
        stale: Vec::new(),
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
fn names_and_output_stay_text_in_junit() {
    let xml = junit(&[report(HOSTILE)], Some(HOSTILE));
    let document = Document::parse(&xml).unwrap();
    let first = |tag| all(&document, tag).next().unwrap();
    for (tag, attribute) in [
        ("testsuite", "name"),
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
    assert!(page.find("Findings in") < page.find("<table"));
    for outside in ["<script", "<link", "src=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
    let links: Vec<_> = page.split("href=\"").skip(1).collect();
    assert_eq!(links.len(), 6);
    for link in links {
        let (id, _) = link.strip_prefix('#').unwrap().split_once('"').unwrap();
        assert_eq!(page.matches(&format!("id=\"{id}\"")).count(), 1, "{id}");
    }
    assert!(page.contains(">lib.so (1)</th>") && page.contains(">lib.so (2)</th>"));
}
