//! Errors name a place and a cause, and never quote the input.

/// Why the inputs gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {cause}")]
    Input { file: String, cause: Invalid },
    #[error("{wanted} is not in the input, which has {available}")]
    NotFound { wanted: String, available: String },
    #[error("the input has ports with different settings; choose with {option}: {available}")]
    Ambiguous {
        option: &'static str,
        available: String,
    },
}

/// What is wrong with one input.
#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct Invalid {
    line: Option<usize>,
    cause: String,
}

pub(crate) type Parsed<T> = Result<T, Invalid>;

impl Invalid {
    pub fn new(cause: impl Into<String>) -> Self {
        Self {
            line: None,
            cause: cause.into(),
        }
    }

    /// Adds the line, unless a more exact one is already known.
    pub fn at(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    /// Names the key or column that the cause is about.
    pub fn within(mut self, place: &str) -> Self {
        self.cause = format!("{}: {}", crate::text::printable(place), self.cause);
        self
    }

    pub(crate) fn in_file(self, file: &str) -> Error {
        Error::Input {
            file: file.into(),
            cause: self,
        }
    }
}
