use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::json;
use truthpath_model::{PromptStyle, Result};

use crate::support::{Scratch, expected, refused};

const SETTINGS: &str = "tokenizer_config.json";

fn text(copy: &Scratch, question: &str) -> Result<String> {
    let prompt = copy.prompter(&PromptStyle::Chat)?.prompt(question)?;
    Ok(prompt.text().to_owned())
}

fn render(template: &str, question: &str) -> Result<String> {
    let copy = Scratch::of("llama");
    copy.set(SETTINGS, json!({"chat_template": template}));
    text(&copy, question)
}

#[test]
fn each_construct_renders_as_in_transformers() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        template: String,
        question: String,
        text: String,
    }
    for case in expected::<Case>("templates") {
        let text = render(&case.template, &case.question).map_err(|error| error.to_string());
        assert_eq!(text, Ok(case.text), "{}", case.name);
    }
}

#[test]
fn the_template_is_found_wherever_transformers_puts_it() {
    let copy = Scratch::of("llama");
    let named = json!([
        {"name": "tool_use", "template": "tools {{ messages[0].content }}"},
        {"name": "default", "template": "listed {{ messages[0].content }}"},
    ]);
    copy.set(SETTINGS, json!({"chat_template": named}));
    assert_eq!(text(&copy, "Why?").unwrap(), "listed Why?");
    copy.write(
        "chat_template.jinja",
        "own file {{ messages[0].content }}\n",
    );
    assert_eq!(text(&copy, "Why?").unwrap(), "own file Why?");
    refused(
        text(&Scratch::of("llama-sharded"), "Why?"),
        &["no chat template", "short"],
    );
}

#[test]
fn named_tokens_may_be_objects_or_stand_in_their_own_file() {
    let copy = Scratch::of("llama");
    let settings = json!({
        "bos_token": {"__type": "AddedToken", "content": "<b>"},
        "chat_template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}",
    });
    copy.write(SETTINGS, settings.to_string());
    copy.write(
        "special_tokens_map.json",
        json!({"eos_token": "<e>"}).to_string(),
    );
    assert_eq!(text(&copy, "Why?").unwrap(), "<b>Why?<e>");
}

#[test]
fn a_faulty_template_names_its_file_and_line() {
    let raised = render(
        "\n{{ raise_exception('A system turn comes first.') }}",
        "Why?",
    );
    refused(raised, &[SETTINGS, "line 2", "A system turn comes first."]);
    refused(render("{% if %}", "Why?"), &[SETTINGS, "line 1", "syntax"]);
    refused(render("{% set a = 1) + (2 %}", "Why?"), &["syntax"]);
    refused(render("{{ strftime_now('%Q') }}", "Why?"), &["%Q"]);
    refused(
        render("{% include 'config.json' %}", "Why?"),
        &["not found"],
    );
}

#[test]
fn a_template_must_show_the_question_as_it_is() {
    for template in [
        "hello",
        "{{ messages[0].content * 2 }}",
        "{{ messages[0].content | upper }}",
    ] {
        refused(render(template, "Why?"), &["once and unchanged"]);
    }
    let censor = "{{ messages[0].content.replace('Why', 'How') }}";
    assert_eq!(render(censor, "Who?").unwrap(), "Who?");
    refused(render(censor, "Why?"), &["rewrites this question"]);

    let skips_empty = "a{% if messages[0].content %}b{{ messages[0].content }}c{% endif %}d";
    assert_eq!(render(skips_empty, "").unwrap(), "ad");
    let closes_if_any = "a{{ messages[0].content }}{% if messages[0].content %}b{% endif %}";
    assert_eq!(render(closes_if_any, "").unwrap(), "a");
}

/// Sets `ns.x` to `step`, again and again.
fn repeat(count: u32, step: &str) -> String {
    format!(
        "{{% set ns = namespace(x='ab') %}}{{% for i in range({count}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    )
}

#[test]
fn a_templates_work_is_bounded() {
    for template in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".to_owned(),
        repeat(64, "ns.x ~ ns.x"),
        repeat(64, "ns.x.replace('a', ns.x ~ 'aa')"),
        repeat(64, "[ns.x, ns.x]") + "{{ ns.x | tojson }}",
        repeat(64, "[ns.x, ns.x]") + "{{ ns.x }}",
        "{{ ([[0] * 9999] * 9999) | tojson }}".to_owned(),
        "{{ [[0] * 9999] * 9999 }}".to_owned(),
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".to_owned(),
        "{{ 'a' * 9999999999 }}".to_owned(),
    ] {
        let template = template + "{{ messages[0].content }}";
        refused(render(&template, "Why?"), &[SETTINGS, "line 1"]);
    }
    refused(render(&" ".repeat(2 << 20), "Why?"), &["1 MiB"]);
}

#[test]
fn a_variable_cannot_grow_without_end_or_hold_itself() {
    const DEEP: &str = "limit of 32 levels";
    const WIDE: &str = "limit of 10000 items";
    const CYCLE: &str = "may not hold a namespace";
    let ask = |template: String| render(&(template + "{{ messages[0].content }}"), "Why?");
    let namespace = |rest: &str| format!("{{% set ns = namespace() %}}{rest}");
    for (template, cause) in [
        (repeat(33, "[ns.x]"), DEEP),
        (repeat(50_000, "{'a': ns.x}") + "{{ ns.x }}", DEEP),
        (repeat(50_000, "(ns.x,)") + "{{ ns.x | tojson }}", DEEP),
        (repeat(50_000, "ns.x | batch(1)"), DEEP),
        (repeat(64, "[ns.x, ns.x]") + "{{ ns.x ~ '' }}", WIDE),
        (
            repeat(64, "[ns.x, ns.x]") + "{{ ns.x[0] == ns.x[1] }}",
            WIDE,
        ),
        ("{% set a = [a, a] %}".repeat(64) + "{{ a | string }}", WIDE),
        ("{% set a = [a] %}".repeat(50_000), DEEP),
        (repeat(1, "ns") + "{{ ns }}", CYCLE),
        (repeat(50_000, "namespace(x=ns.x)"), CYCLE),
        (namespace("{%-set a, ns.x = 1, {'a': [ns]}-%}"), CYCLE),
        (
            namespace("{% set ns.x | default(ns, true) %}{% endset %}"),
            CYCLE,
        ),
    ] {
        refused(ask(template), &[SETTINGS, "line 1", cause]);
    }
    assert_eq!(ask(repeat(32, "[ns.x]")).unwrap(), "Why?");
    // Each of these would otherwise keep the last round's value alive, unseen.
    for step in ["[ns.x[0]] | chain(ns.x[1:1])", "[loop.changed(ns.x), loop]"] {
        assert_eq!(ask(repeat(10_000, step)).unwrap(), "Why?");
    }
}

#[test]
fn a_long_chain_is_refused_before_it_is_compiled() {
    let ask = |template: String| render(&(template + "{{ messages[0].content }}"), "Why?");
    let signs = |count| format!("{{{{ {}1 }}}}", "-".repeat(count));
    let sum = |count| format!("{{% set a = 1 %}}{{{{ 0{} }}}}", "+a".repeat(count));
    let branches = |count| format!("{{% if a %}}{}{{% endif %}}", "{% elif a %}".repeat(count));
    assert_eq!(ask(signs(1_999)).unwrap(), "-1Why?");
    assert_eq!(ask(sum(999)).unwrap(), "999Why?");
    assert_eq!(ask(branches(500)).unwrap(), "Why?");
    refused(ask(signs(2_000)), &["line 1", "limit of 2000 bytes"]);
    refused(ask(sum(300_000)), &["line 1", "limit of 2000 bytes"]);
    refused(
        ask(format!("\n{}", branches(501))),
        &["line 2", "500 `elif`"],
    );
}

/// Pieces of a template, with the text that Jinja2 makes of each.
const PIECES: [(&str, &str); 13] = [
    ("é { % ' \" }} %} #}.", "é { % ' \" }} %} #}."),
    ("{# {% set ' #}", ""),
    (
        "{% raw %}{% set a = ' %}{{{% endraw %}",
        "{% set a = ' %}{{",
    ),
    (
        "{{ '{% set a = 1 %}{% generation %}' }}",
        "{% set a = 1 %}{% generation %}",
    ),
    (
        "{{ {'a': {'b': 1}}.a.b ~ '{% set a = 1 %}' }}",
        "1{% set a = 1 %}",
    ),
    (r#"{% set a = "\"%}" ~ '\\' %}{{ a }}"#, r#""%}\"#),
    ("{%-set a=7 % 4-%} {{ a }}", "3"),
    (
        "{%+ set a, b = 1, 'x' if false else 'y' +%}{{ b }}{{ a }}",
        "y1",
    ),
    ("{% set a %}={% endset %}{{ a }}", "="),
    (
        "{% set ns.x | replace('=', '.') %}={% endset %}{{ ns.x }}",
        ".",
    ),
    (
        "{% set ns.x = {'z': (1, 2), 'a': [none]} %}{{ ns.x }}",
        "{'z': (1, 2), 'a': [None]}",
    ),
    ("{% set same = ns %}{% set same.x = 5 %}{{ ns.x }}", "5"),
    (
        "{% for a in 'xy' %}{% set outer = loop %}{{ outer.index }}{% endfor %}",
        "12",
    ),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn checking_variables_changes_no_text_and_misses_no_statement(pieces in vec(select(&PIECES[..]), 1..8)) {
        let (template, text): (String, String) = pieces.into_iter().unzip();
        let template = format!("{{% set ns = namespace() %}}{template}{{{{ messages[0].content }}}}");
        prop_assert_eq!(render(&template, "Why?")?, text + "Why?");
        refused(render(&(template + "{% set ns.x = ns %}"), "Why?"), &["may not hold a namespace"]);
    }
}
