//! Numbers with their units, compared by value.

use std::ops::Range;

use super::reply::Reply;
use super::values::{scale, words_with_values};
use crate::words::{Word, Words};

/// For each dimension, its units' names, each group before its size.
const UNITS: [&str; 12] = [
    "% percent prozent 0.01",
    "am 0 pm 12",
    "mm millimetre millimeter 1e-3 cm centimetre centimeter 0.01 m metre meter metern 1 km kilometre \
     kilometer 1e3 inch inche 0.0254 ft foot feet 0.3048 yard 0.9144 mi mile 1609.344",
    "mg milligram 1e-3 g gram 1 kg kilogram kilo 1e3 tonne 1e6 oz ounce 28.35 lb 453.6",
    "ml millilitre milliliter 1e-3 litre liter 1 gallon 3.785",
    "sec second 1 min minute 60 hr hour 3600 day 86400 week 604800 month 2628e3 year 31536e3",
    "kmh kph 1 mph 1.609",
    "celsius °c 1",
    "fahrenheit °f 1",
    "$ usd dollar 1",
    "€ eur euro 1",
    "£ gbp 1",
];
/// Up to this dimension, a number means the same without its unit.
const CLOCK: usize = 1;

/// A dimension and a size.
type Unit = (usize, f64);

fn unit(name: &str) -> Option<Unit> {
    let is_it =
        |known: &str| known == name || known.len() > 1 && name.strip_suffix('s') == Some(known);
    UNITS.iter().enumerate().find_map(|(dimension, units)| {
        let later = (units.split(' ')).skip_while(|it| !is_it(it) || it.parse::<f64>().is_ok());
        Some((dimension, later.skip(1).find_map(|size| size.parse().ok())?))
    })
}

#[derive(Clone)]
struct Quantity {
    number: f64,
    unit: Option<Unit>,
    /// The words of the number.
    run: Range<usize>,
}

impl Quantity {
    fn at(words: &Words, at: usize) -> Option<Self> {
        let value = |digits: &str| {
            let is_code = digits.len() > 15 || digits.len() > 2 && digits.starts_with("00");
            let is_number = !is_code && !digits.contains(char::is_alphabetic);
            digits.parse::<f64>().ok().filter(|_| is_number)
        };
        let typed = &*words[at].folded;
        let (over, under) = typed.split_once('/').unwrap_or((typed, "1"));
        let (mut number, mut last) = (value(over)? / value(under)?, at);
        if let Some(minutes) = words.get(at + 1).filter(|_| words.gap(at) == ":") {
            (number, last) = (number + value(&minutes.folded)? / 60.0, at + 1);
        }
        let gap = words.gap(last).trim_matches([' ', '-', '\u{a0}']);
        let name = match words.get(last + 1) {
            Some(next) if gap.is_empty() || gap == "°" && next.folded.len() == 1 => {
                format!("{gap}{}", next.folded)
            }
            _ => gap.chars().take(1).collect(),
        };
        let before = words.text[..words[at].bytes.start].chars().last();
        let sign = before.filter(|c| "$€£".contains(*c));
        Some(Self {
            number,
            unit: unit(&sign.map_or(name, String::from)),
            run: at..last + 1,
        })
    }

    fn value(&self) -> f64 {
        match self.unit {
            Some((CLOCK, noon)) => self.number % 12.0 + noon,
            unit => self.number * unit.map_or(1.0, |(_, size)| size),
        }
    }

    fn equals(&self, other: &Self) -> bool {
        let within =
            |share: f64| (self.value() - other.value()).abs() <= share * self.value().abs();
        match (self.unit, other.unit) {
            (Some((a, _)), Some((b, _))) if a != b => false,
            // A conversion between two systems is rounded.
            (Some((dimension, a)), Some((_, b)))
                if dimension != CLOCK && ((a / b).log10() + 1e-9).rem_euclid(1.0) > 1e-6 =>
            {
                within(0.01)
            }
            (None, Some((kind, _))) | (Some((kind, _)), None) if kind > CLOCK => false,
            _ => within(1e-12),
        }
    }
}

/// The quantities of a gold answer.
pub(super) struct Gold {
    all: Vec<Quantity>,
    /// Where the answer is nothing but one quantity, the forms that a reply may give it in.
    forms: Vec<Quantity>,
}

impl Gold {
    /// A question may name the unit or the scale: "in km", "in millions".
    pub fn new(alias: &str, question: &[Word]) -> Self {
        let words = words_with_values(alias);
        let mut all = Vec::from_iter((0..words.len()).filter_map(|at| Quantity::at(&words, at)));
        let named = question.windows(2).filter(|it| it[0].among("in many of"));
        let named = named.map(|pair| &*pair[1].folded);
        let is_all = |only: &&mut Quantity| match &words[only.run.end..] {
            [last] => {
                only.unit.is_some() && (last.folded.len() == 1 || unit(&last.folded).is_some())
            }
            rest => rest.is_empty(),
        };
        let mut forms = Vec::new();
        if let Some(only) = all.first_mut().filter(|it| it.run.start == 0 && is_all(it)) {
            forms.push(only.clone());
            let asked = named.clone().find_map(unit);
            if asked.is_some() && only.unit.is_none_or(|own| Some(own) == asked) {
                (forms[0].unit, only.unit) = (None, asked);
                forms.push(only.clone());
            }
            let zeros = named.clone().find_map(scale).map(|zeros| zeros as i32);
            for zeros in zeros.into_iter().flat_map(|zeros| [zeros, -zeros]) {
                let scaled = |form: &Quantity| Quantity {
                    number: form.number * 10f64.powi(zeros),
                    ..form.clone()
                };
                forms.extend(Vec::from_iter(forms.iter().take(2).map(scaled)));
            }
        }
        Self { all, forms }
    }

    /// Whether these words have a gold number with another unit: 12 miles for 12 km.
    pub fn conflicts(&self, reply: &Reply, run: &Range<usize>) -> bool {
        let mut said = run.clone().filter_map(|at| Quantity::at(&reply.words, at));
        said.any(|said| {
            let mut alike = self.all.iter().filter(|gold| gold.number == said.number);
            alike.clone().next().is_some()
                && alike.all(|gold| gold.unit.and(said.unit).is_some() && !gold.equals(&said))
        })
    }

    /// The numbers of the reply that have the gold answer's value.
    pub fn places(&self, reply: &Reply) -> Vec<Range<usize>> {
        let all = (0..reply.words.len()).filter(|_| !self.forms.is_empty());
        let said = all.filter_map(|at| Quantity::at(&reply.words, at));
        let is_gold = |said: &Quantity| {
            let mut bare = said.clone();
            bare.unit = None;
            let has_no_unit = self.all[0].unit.is_none();
            (self.forms.iter()).any(|gold| gold.equals(said) || has_no_unit && gold.equals(&bare))
        };
        said.filter(is_gold).map(|said| said.run).collect()
    }
}
