//! Reads a profile's TOML. Every error says where.

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use wildmatch::WildMatch;

use super::assign::{convert, insert, normal};
use super::{Entry, Layer, Matcher, Profile, Source, at};
use crate::{Detail, Kind, Scope, settings, text};

type Item<'a> = Spanned<DeValue<'a>>;

const STRUCTURE: [&str; 6] = ["preset", "optional", "required", "vfs", "port", "exclude"];
/// Of sections, of the keys in one, and of the patterns in a list.
const MOST_ITEMS: usize = 1024;
/// Of a key or a pattern, in bytes.
const LONGEST_NAME: usize = 128;

pub(super) fn profile(toml: &str, name: &str) -> Result<Profile, Detail> {
    // Web pages put no-break spaces into what is copied from them.
    let toml = without_margins(&toml.trim_start_matches('\u{feff}').replace('\u{a0}', " "));
    let line_starts = toml.match_indices('\n').map(|(end, _)| end + 1).collect();
    let file = File { name, line_starts };
    let table = DeTable::parse(&toml).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = toml.lines().nth(file.line(start) - 1).unwrap_or_default();
        let hint = if line.contains(['=', '[']) {
            ""
        } else {
            "; a setting is `key = value`, and a title or comment starts with #"
        };
        at(&file.place(start), format!("{}{hint}", error.message())).with_source(error)
    })?;
    if table.get_ref().is_empty() {
        return Err(at(name, "it is empty, or holds only comments"));
    }
    file.profile(table.get_ref())
}

/// Blanks the prompts and code fences above and below a paste, and keeps the line numbers.
fn without_margins(toml: &str) -> String {
    let mut lines: Vec<&str> = toml.lines().collect();
    let is_margin = |line: &&mut &str| line.trim().is_empty() || text::is_margin(line);
    lines
        .iter_mut()
        .take_while(is_margin)
        .for_each(|line| *line = "");
    lines
        .iter_mut()
        .rev()
        .take_while(is_margin)
        .for_each(|line| *line = "");
    lines.join("\n") + "\n"
}

struct File<'a> {
    name: &'a str,
    line_starts: Vec<usize>,
}

impl File<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) + 1
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, self.line(offset))
    }

    fn error(&self, item: &Item, why: impl Into<Detail>) -> Detail {
        at(&self.place(item.span().start), why)
    }

    fn profile(&self, table: &DeTable) -> Result<Profile, Detail> {
        let field = |name: &str| {
            table
                .iter()
                .find(|(key, _)| normal(key.get_ref()) == name)
                .map(|(_, item)| item)
        };
        let mut profile = match field("preset") {
            None => Profile::new(),
            Some(item) => Profile::preset(item.get_ref().as_str().unwrap_or_default())
                .map_err(|error| self.error(item, error.to_string()))?,
        };
        profile.name = self.name.into();
        if let Some(item) = field("vfs") {
            profile.vfs = item
                .get_ref()
                .as_bool()
                .ok_or_else(|| self.error(item, "vfs is true or false"))?;
        }
        let keys = |name| match field(name).map(|item| (item, item.get_ref().as_bool())) {
            None | Some((_, Some(false))) => Ok(Vec::new()),
            Some((_, Some(true))) => Ok(vec![WildMatch::new("*")]),
            Some((item, None)) => self.key_patterns(name, item),
        };
        let (offered, required) = (keys("optional")?, keys("required")?);
        let is_listed = |patterns: &[WildMatch], key: &str| {
            let family = settings::find(key).map_or("", |setting| setting.key);
            (patterns.iter()).any(|pattern| pattern.matches(key) || pattern.matches(family))
        };
        // These lists also say how firmly the preset's keys are wanted.
        for (key, entry) in profile.layers.iter_mut().flatten() {
            let is_offered = is_listed(&offered, key)
                && field("optional").is_some_and(|item| item.get_ref().is_array());
            entry.optional = (entry.optional || is_offered) && !is_listed(&required, key);
        }
        let optional = |key: &str| is_listed(&offered, key) && !is_listed(&required, key);
        profile
            .layers
            .push(self.layer(table, &STRUCTURE, &optional)?);
        for (item, section) in self.sections(field("port"), "port")? {
            let layer = self.layer(section, &["name", "pci", "model"], &optional)?;
            if let Some((key, entry)) = layer.iter().find(|(key, _)| {
                settings::find(key).is_some_and(|setting| setting.scope() == Scope::Host)
            }) {
                let why =
                    format!("{key} belongs to the whole host; move it above the first [[port]]");
                return Err(at(&entry.origin, why).with_key(key));
            }
            profile.sections.push((self.matcher(item, section)?, layer));
        }
        if let Some(item) = field("exclude").filter(|item| convert(item.get_ref()).is_some()) {
            profile
                .excluded
                .extend(self.patterns(item)?.into_iter().map(|pattern| Matcher {
                    name_or_pci: vec![pattern],
                    origin: self.place(item.span().start),
                    ..Matcher::default()
                }));
        } else {
            for (item, section) in self.sections(field("exclude"), "exclude")? {
                if let Some((key, item)) = section
                    .iter()
                    .find(|(key, _)| !["name", "pci", "model"].contains(&&*normal(key.get_ref())))
                {
                    return Err(self.error(
                        item,
                        format!(
                            "[[exclude]] takes name, pci and model, not `{}`",
                            key.get_ref()
                        ),
                    ));
                }
                profile.excluded.push(self.matcher(item, section)?);
            }
        }
        Ok(profile)
    }

    fn key_patterns(&self, list: &str, item: &Item) -> Result<Vec<WildMatch>, Detail> {
        let check = |pattern: String| {
            let matcher = WildMatch::new(&normal(&pattern));
            if settings::find(&pattern).is_some()
                || settings::all().any(|setting| {
                    matcher.matches(setting.key) || matcher.matches(&format!("{}.0", setting.key))
                })
            {
                return Ok(matcher);
            }
            let hint = text::suggestion(&pattern, settings::all().map(|setting| setting.key));
            Err(self.error(item, format!("{list}: no key matches `{pattern}`{hint}")))
        };
        self.patterns(item)?.into_iter().map(check).collect()
    }

    fn sections<'t, 'i>(
        &self,
        item: Option<&'t Item<'i>>,
        name: &str,
    ) -> Result<Vec<(&'t Item<'i>, &'t DeTable<'i>)>, Detail> {
        let Some(item) = item else {
            return Ok(Vec::new());
        };
        let misshapen = || {
            self.error(
                item,
                format!("write each section as [[{name}]], at most {MOST_ITEMS} of them"),
            )
        };
        let sections = item
            .get_ref()
            .as_array()
            .filter(|sections| sections.len() <= MOST_ITEMS)
            .ok_or_else(misshapen)?;
        sections
            .iter()
            .map(|item| Ok((item, item.get_ref().as_table().ok_or_else(misshapen)?)))
            .collect()
    }

    fn matcher(&self, item: &Item, section: &DeTable) -> Result<Matcher, Detail> {
        let field = |name: &str| match section
            .iter()
            .find(|(key, _)| normal(key.get_ref()) == name)
        {
            Some((_, item)) => match self.patterns(item)? {
                none if none.is_empty() => {
                    Err(self.error(item, format!("{name} needs at least one pattern")))
                }
                patterns => Ok(patterns),
            },
            None => Ok(Vec::new()),
        };
        let matcher = Matcher {
            name: field("name")?,
            pci: field("pci")?,
            model: field("model")?,
            name_or_pci: Vec::new(),
            origin: self.place(item.span().start),
        };
        if [&matcher.name, &matcher.pci, &matcher.model]
            .iter()
            .all(|patterns| patterns.is_empty())
        {
            return Err(self.error(item, "say which ports with name, pci or model"));
        }
        Ok(matcher)
    }

    fn patterns(&self, item: &Item) -> Result<Vec<String>, Detail> {
        let patterns = convert(item.get_ref()).and_then(|value| Kind::Lines.accept(&value));
        let patterns = patterns.ok_or_else(|| {
            self.error(
                item,
                "expected a pattern such as \"ens*\", or a list of them",
            )
        })?;
        let patterns: Vec<_> = patterns
            .items()
            .iter()
            .map(|pattern| pattern.to_string().trim().to_owned())
            .collect();
        let fits = |pattern: &String| (1..=LONGEST_NAME).contains(&pattern.len());
        if patterns.len() > MOST_ITEMS || !patterns.iter().all(fits) {
            return Err(self.error(
                item,
                format!(
                    "give at most {MOST_ITEMS} patterns, each of 1 to {LONGEST_NAME} characters"
                ),
            ));
        }
        Ok(patterns)
    }

    fn layer(
        &self,
        table: &DeTable,
        except: &[&str],
        optional: &dyn Fn(&str) -> bool,
    ) -> Result<Layer, Detail> {
        let mut items = Vec::new();
        for (key, item) in table
            .iter()
            .filter(|(key, _)| !except.contains(&&*normal(key.get_ref())))
        {
            flatten(key.get_ref().to_string(), item, &mut items);
        }
        items.sort_by_key(|(_, item)| item.span().start);
        if let Some((_, item)) = items.get(MOST_ITEMS) {
            return Err(self.error(
                item,
                format!("the top level and each section take at most {MOST_ITEMS} keys"),
            ));
        }
        let mut ranges = Vec::new();
        for (key, item) in items {
            if key.len() > LONGEST_NAME {
                return Err(
                    self.error(item, format!("a key has at most {LONGEST_NAME} characters"))
                );
            }
            let value = convert(item.get_ref()).ok_or_else(|| {
                self.error(
                    item,
                    format!("{key} cannot be a negative, fractional or huge number, or a date"),
                )
                .with_key(normal(&key))
            })?;
            let mut own = Layer::new();
            insert(
                &mut own,
                &key,
                &value,
                Source::File,
                &self.place(item.span().start),
            )
            .map_err(|why| {
                self.error(
                    item,
                    why.reworded(|why| misplaced(&key).unwrap_or(why.into())),
                )
            })?;
            ranges.push((own, item));
        }
        // The narrower of two ranges wins.
        ranges.sort_by_key(|(own, _)| std::cmp::Reverse(own.len()));
        let mut layer = Layer::new();
        for alike in ranges.chunk_by(|a, b| a.0.len() == b.0.len()) {
            let mut own = Layer::new();
            for (key, entry, item) in alike
                .iter()
                .flat_map(|(range, item)| range.iter().map(move |(key, entry)| (key, entry, item)))
            {
                let entry = Entry {
                    optional: optional(key),
                    ..entry.clone()
                };
                if let Some(earlier) = own.insert(key.clone(), entry) {
                    let why = format!("{key} is already set at {}", earlier.origin);
                    return Err(self.error(item, why).with_key(key));
                }
            }
            layer.extend(own);
        }
        Ok(layer)
    }
}

/// Explains a key that is right but stands in the wrong table, or is nearly a part of the structure.
fn misplaced(key: &str) -> Option<String> {
    let key = normal(key);
    let last = key.rsplit('.').next()?;
    if settings::find(&key).is_some() {
        None
    } else if STRUCTURE.contains(&last) || (key.contains('.') && settings::find(last).is_some()) {
        Some(format!(
            "unknown key `{key}`; `{last}` belongs above the first [table]"
        ))
    } else {
        let close = STRUCTURE
            .into_iter()
            .find(|word| strsim::damerau_levenshtein(word, &key) <= 1)?;
        Some(format!("unknown key `{key}`; did you mean `{close}`?"))
    }
}

/// The parser limits how deep tables nest.
fn flatten<'t, 'i>(key: String, item: &'t Item<'i>, items: &mut Vec<(String, &'t Item<'i>)>) {
    match item
        .get_ref()
        .as_table()
        .filter(|_| key.len() <= LONGEST_NAME)
    {
        Some(table) => table
            .iter()
            .for_each(|(part, item)| flatten(format!("{key}.{}", part.get_ref()), item, items)),
        None => items.push((key, item)),
    }
}
