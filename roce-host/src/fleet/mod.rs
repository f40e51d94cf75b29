//! Compares the snapshots of many hosts, with each other or with a profile.
//!
//! ```
//! use roce_host::fleet::{Fleet, Verdict};
//! use roce_host::{Host, Profile, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! let snapshot = Host::simulated(&directory)?.export(&Selection::all())?;
//! let mut fleet = Fleet::new(Some(Profile::preset("lossless")?))?;
//! fleet.add("node1.json", &snapshot.to_json());
//! assert_eq!(fleet.report().groups[0].verdict, Verdict::Differs);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod class;
mod following;
mod health;
mod majority;
mod profile;
mod report;
mod scan;
mod tables;

use std::collections::HashSet;
use std::path::Path;

use following::Following;
use majority::Majority;
use profile::Standard;
use report::{Census, Judged};
pub use report::{Difference, Finding, Firmware, Group, Member, Report, Unreadable, Verdict};
use scan::Scanner;
use walkdir::{DirEntry, WalkDir};

use crate::{Error, Profile, Result, Snapshot, text};

/// The snapshots that have been read so far. Of each it keeps only what the report needs.
pub struct Fleet {
    scanner: Scanner,
    reference: Reference,
    includes_management: bool,
    members: Vec<Member>,
    /// For each member, the faults of its health.
    faults: Vec<Judged>,
    census: Census,
    following: Following,
    unreadable: Vec<Unreadable>,
}

enum Reference {
    Majority(Majority),
    Profile(Standard),
}

impl Fleet {
    /// A fleet that is compared with a profile, or else with its own majority.
    pub fn new(profile: Option<Profile>) -> Result<Self> {
        Ok(Self {
            scanner: Scanner::default(),
            following: Following::new(profile.as_ref()),
            reference: match profile {
                Some(profile) => Reference::Profile(Standard::new(profile)?),
                None => Reference::Majority(Majority::default()),
            },
            includes_management: false,
            members: Vec::new(),
            faults: Vec::new(),
            census: Census::default(),
            unreadable: Vec::new(),
        })
    }

    /// Whether to compare the management ports too, which a profile leaves alone.
    pub fn with_management(self, includes_management: bool) -> Self {
        Self {
            includes_management,
            ..self
        }
    }

    /// Adds a snapshot file, or every file below a folder that is not hidden. `-` is standard input.
    pub fn read(&mut self, path: &Path) {
        if !path.is_dir() {
            return self.read_file(path);
        }
        let is_shown = |entry: &DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let before = self.members.len() + self.unreadable.len();
        // Whole paths sort as their names do, and need not be taken apart for each comparison.
        let walk = WalkDir::new(path)
            .follow_links(true)
            .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        for entry in walk.into_iter().filter_entry(is_shown) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if entry.file_type().is_file() => self.read_file(entry.path()),
                // Reading a pipe might never end.
                Ok(entry) => self.refuse(entry.path(), "not a regular file"),
                Err(error) => {
                    let why = error
                        .io_error()
                        .map_or("a loop of links".into(), ToString::to_string);
                    self.refuse(error.path().unwrap_or(path), &why);
                }
            }
        }
        if self.members.len() + self.unreadable.len() == before {
            self.refuse(path, "the folder holds no file");
        }
    }

    fn read_file(&mut self, path: &Path) {
        let file = path.display().to_string();
        match text::read_input(path, Snapshot::LIMIT) {
            Ok(json) => self.add(&file, &json),
            Err(error) => self.unreadable.push(Unreadable::new(&file, &error)),
        }
    }

    fn refuse(&mut self, path: &Path, why: &str) {
        let error = Error::invalid(why);
        self.unreadable
            .push(Unreadable::new(&path.display().to_string(), &error));
    }

    /// Adds one snapshot's JSON. If it is no snapshot, the report says so.
    pub fn add(&mut self, file: &str, json: &str) {
        let mut host = match self.scanner.scan(json, file) {
            Ok(host) => host,
            Err(error) => return self.unreadable.push(Unreadable::new(file, &error)),
        };
        if self.includes_management {
            host.management.clear();
        }
        self.census.count(&host);
        self.following.add(&host, &mut self.census);
        match &mut self.reference {
            Reference::Majority(majority) => majority.add(&host, &mut self.census),
            Reference::Profile(standard) => standard.add(&host, &mut self.census),
        }
        let profile = match &self.reference {
            Reference::Majority(_) => None,
            Reference::Profile(standard) => Some(&standard.profile),
        };
        self.faults
            .push(health::judge(&host, profile, &mut self.census));
        self.members.push(Member {
            file: file.into(),
            hostname: host.hostname,
            devices: Vec::new(),
        });
    }

    /// Groups the hosts by how they differ from the reference.
    pub fn report(self) -> Report {
        let Self {
            members,
            faults,
            mut census,
            ..
        } = self;
        let mut seen = HashSet::new();
        for member in members
            .iter()
            .filter(|member| !seen.insert(&member.hostname))
        {
            census.note(
                "an earlier snapshot has the same host name",
                &member.hostname,
            );
        }
        self.following.finish(&mut census);
        if let Reference::Profile(standard) = &self.reference {
            for miss in standard.misses() {
                members
                    .iter()
                    .for_each(|member| census.note(miss, &member.hostname));
            }
        }
        let hosts = members.len();
        let (profile, groups) = match self.reference {
            Reference::Majority(majority) => {
                (None, report::group(members, majority.judge(), faults))
            }
            Reference::Profile(standard) => (
                Some(standard.name().into()),
                report::group(members, standard.judged, faults),
            ),
        };
        let simulated = census.simulated;
        let (firmware, notes) = census.finish();
        Report {
            profile,
            hosts,
            simulated,
            groups,
            firmware,
            notes,
            unreadable: self.unreadable,
        }
    }
}
