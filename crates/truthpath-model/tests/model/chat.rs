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

#[test]
fn a_templates_work_is_bounded() {
    let repeat = |count: u32, step: &str| {
        format!(
            "{{% set ns = namespace(x='ab') %}}{{% for i in range({count}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
        )
    };
    for template in [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".to_owned(),
        repeat(64, "ns.x ~ ns.x"),
        repeat(64, "ns.x.replace('a', ns.x ~ 'aa')"),
        repeat(64, "[ns.x, ns.x]") + "{{ ns.x | tojson }}",
        repeat(64, "[ns.x, ns.x]") + "{{ ns.x }}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}".to_owned(),
        "{{ 'a' * 9999999999 }}".to_owned(),
    ] {
        let template = template + "{{ messages[0].content }}";
        refused(render(&template, "Why?"), &[SETTINGS, "line 1"]);
    }
    refused(render(&" ".repeat(2 << 20), "Why?"), &["1 MiB"]);
}
