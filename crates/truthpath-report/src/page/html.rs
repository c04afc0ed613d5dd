//! A report as HTML.

use super::{Block, Report, question_table};
use crate::figure::NOTHING_TO_DRAW;
use crate::text::{dataset_attribute, escape, put};
use crate::{Figure, draw, font};

const STYLE: &str = include_str!("assets/style.css");
/// One module, so that each file may use what the earlier ones define.
const SCRIPT: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/datasets.js"),
    include_str!("assets/hover.js"),
    include_str!("assets/search.js"),
    include_str!("assets/questions.js"),
);
const HINT: &str =
    "To see the values, point at the figure, tap it, or focus it and use the arrow keys.";
/// Has the browser refuse any request that the page might make.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; font-src data:";

pub(super) fn page(report: &Report) -> String {
    let title = escape(&report.title);
    let mut out = format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{title}</title>\n<style>\n{STYLE}{}</style>\n\
         <script type=\"module\">\n{SCRIPT}</script>\n</head>\n<body>\n\
         <header>\n<h1>{title}</h1>\n",
        font::css()
    );
    paragraph(&mut out, "subtitle", &report.subtitle);
    paragraph(&mut out, "lead", &report.lead);
    for text in &report.opening {
        paragraph(&mut out, "opening", text);
    }
    contents(&mut out, report);
    out.push_str("</header>\n<main>\n");
    for (index, section) in report.sections.iter().enumerate() {
        put!(out, "<section id=\"section-{index}\">\n");
        if !section.heading.is_empty() {
            put!(out, "<h2>{}</h2>\n", escape(&section.heading));
        }
        section.blocks.iter().for_each(|one| block(&mut out, one));
        out.push_str("</section>\n");
    }
    out + "</main>\n</body>\n</html>\n"
}

fn contents(out: &mut String, report: &Report) {
    let links: Vec<String> = (report.sections.iter().enumerate())
        .filter(|(_, section)| !section.heading.is_empty())
        .map(|(index, section)| {
            format!(
                "<a href=\"#section-{index}\">{}</a>\n",
                escape(&section.heading)
            )
        })
        .collect();
    if links.len() > 1 {
        put!(out, "<nav>\n{}</nav>\n", links.concat());
    }
}

fn block(out: &mut String, block: &Block) {
    match block {
        Block::Paragraph(text) => paragraph(out, "prose", text),
        Block::Notice(text) => paragraph(out, "notice", text),
        Block::Figure(one) => figure(out, one),
        Block::SideBySide(left, right) => {
            // The two figures share these rows: captions, legends, each pair of panels, notes.
            let rows = left.panels.len().max(right.panels.len()) + 3;
            put!(out, "<div class=\"pair\" style=\"--rows:{rows}\">\n");
            figure(out, left);
            figure(out, right);
            out.push_str("</div>\n");
        }
        Block::Table(table) => put!(
            out,
            "<div class=\"scroll{}\" tabindex=\"0\">\n{}</div>\n",
            if table.is_stacked { " stacked" } else { "" },
            table.to_html()
        ),
        Block::Questions(sets) => question_table::write(out, sets),
        Block::Marked(text) => {
            put!(
                out,
                "<article class=\"marked\"><h3>{}</h3>\n",
                escape(&text.title)
            );
            put!(out, "<p class=\"subtitle\">{}</p>\n<p>", escape(&text.lead));
            for (piece, is_marked) in &text.pieces {
                match is_marked {
                    true => put!(out, "<mark>{}</mark>", escape(piece)),
                    false => put!(out, "{}", escape(piece)),
                }
            }
            out.push_str("</p>\n");
            for (name, text) in &text.details {
                put!(
                    out,
                    "<details><summary>{}</summary><p>{}</p></details>\n",
                    escape(name),
                    escape(text)
                );
            }
            out.push_str("</article>\n");
        }
        Block::Settings(settings) => {
            out.push_str("<dl>\n");
            for (name, value) in settings {
                put!(out, "<dt>{}</dt><dd>{}</dd>\n", escape(name), escape(value));
            }
            out.push_str("</dl>\n");
        }
    }
}

/// Only the panels are SVG. Words stay HTML, so they keep their size in a narrow window.
fn figure(out: &mut String, figure: &Figure) {
    put!(
        out,
        "<figure>\n<figcaption>\n<h3>{}</h3>\n",
        escape(&figure.title)
    );
    paragraph(out, "guide", &figure.guide);
    out.push_str("</figcaption>\n<div class=\"legend\">\n");
    for entries in draw::entries(figure) {
        out.push_str("<ul>\n");
        for entry in entries {
            put!(
                out,
                "<li{}>{}<span>{}</span></li>\n",
                dataset_attribute(entry.dataset),
                draw::inline_swatch(&entry),
                escape(entry.label)
            );
        }
        out.push_str("</ul>\n");
    }
    out.push_str("</div>\n<div class=\"panels\">\n");
    if figure.panels.is_empty() {
        paragraph(out, "prose", NOTHING_TO_DRAW);
    }
    for panel in &figure.panels {
        put!(out, "{}\n", draw::inline_panel(panel, &figure.title));
    }
    out.push_str("</div>\n<div class=\"notes\">\n");
    if !figure.panels.is_empty() {
        paragraph(out, "hint", HINT);
    }
    figure
        .notes
        .iter()
        .for_each(|note| paragraph(out, "note", note));
    out.push_str("</div>\n</figure>\n");
}

fn paragraph(out: &mut String, class: &str, text: &str) {
    if !text.is_empty() {
        put!(out, "<p class=\"{class}\">{}</p>\n", escape(text));
    }
}
