//! Tables in: figures as SVG, PNG and PDF, and a self-contained HTML report.
