//! The route through `mlxreg` or `mstreg` as a subprocess.
//!
//! Raw mode with every dword named is the same in all versions and fixes the exact bytes sent.

use std::env;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use super::lock::Lock;
use super::pci::{Address, Function};
use crate::{Cause, Method, Route, RouteKind, Semaphore};

/// The last line of a set. Without it the tool may have asked, heard "no" and exited with 0.
const SENT: &str = "Sending access register...";
const LONGEST_MESSAGE: usize = 300;

pub struct Tool {
    program: PathBuf,
    address: Address,
    lock: Lock,
}

impl Tool {
    /// Looks for the tool in `search_path`, which has the form of `$PATH`.
    pub fn open(function: &Function, search_path: &OsStr) -> Result<Self, Cause> {
        // The tool needs what the gateway needs. Under lockdown some builds go on to hand the
        // card's id to vfio-pci, so it must not even be tried there.
        let mut config = function.config()?;
        let directories = || env::split_paths(search_path).filter(|path| path.is_absolute());
        let program = ["mlxreg", "mstreg"]
            .into_iter()
            .flat_map(|name| directories().map(move |directory| directory.join(name)))
            .find(|program| program.is_file())
            .ok_or(Cause::NoRoute(
                "neither mlxreg nor mstreg is in PATH".into(),
            ))?;
        config.check_writable()?;
        Ok(Self {
            program,
            address: function.address,
            lock: function.lock()?,
        })
    }

    /// Always lets the tool finish, since a killed one may leave a semaphore held.
    fn run(&self, method: Method, id: u16, data: &[u8]) -> Result<Output, Cause> {
        let dwords = super::dwords(data).enumerate();
        let values: Vec<_> = dwords
            .map(|(i, dword)| format!("{:#x}.0:32={dword:#x}", 4 * i))
            .collect();
        let mut command = Command::new(&self.program);
        command.args(["-d", &self.address.to_string()]);
        command.args([
            "--reg_id",
            &format!("{id:#x}"),
            "--reg_len",
            &data.len().to_string(),
        ]);
        match method {
            Method::Get => command.args(["--indexes", &values.join(","), "--get"]),
            Method::Set => command.args(["--set", &values.join(","), "--yes"]),
        };
        let _turn = self.lock.turn()?;
        // In a process group of its own, the terminal's signals do not reach it.
        let output = command.process_group(0).stdin(Stdio::null()).output();
        output.map_err(|error| Cause::io(self.program.display(), error))
    }

    fn refusal(&self, output: &Output) -> Cause {
        let text = String::from_utf8_lossy(&[&output.stderr[..], b"\n", &output.stdout].concat())
            .into_owned();
        let marked = text.lines().find_map(|line| line.strip_prefix("-E- "));
        let first = text.lines().next().filter(|line| !line.is_empty());
        let reason = marked
            .or(first)
            .map_or(output.status.to_string(), str::to_owned);
        let says = |words| reason.to_ascii_lowercase().contains(words);
        if says("register not supported") {
            Cause::RegisterNotSupported
        } else if says("method not supported") {
            Cause::MethodNotSupported
        } else if says("bad parameter") || says("icmd_bad_param") {
            Cause::BadParameter
        } else if says("operational error") || says("operational_error") {
            Cause::from_mailbox_status(3, 0)
        } else if says("class not supported") {
            Cause::from_tlv_status(0x05)
        } else if says("resource unavailable") {
            Cause::from_tlv_status(0x08)
        } else if says("not supported by secondary") {
            Cause::from_tlv_status(0x0e)
        } else if says("device is busy") {
            Cause::Busy
        } else if says("semaphore_to") || says("icmd semaphore") {
            self.lock.held_by_another(Semaphore::Mailbox)
        } else {
            self.failure(&reason)
        }
    }

    fn failure(&self, reason: &str) -> Cause {
        let reason: String = reason
            .chars()
            .filter(|c| !c.is_control())
            .take(LONGEST_MESSAGE)
            .collect();
        Cause::Tool(format!("{}: {reason}", self.program.display()))
    }
}

impl Route for Tool {
    fn kind(&self) -> RouteKind {
        RouteKind::Tool
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        super::check_length(data, super::MOST_BYTES)?;
        let output = self.run(method, id, data)?;
        if !output.status.success() {
            return Err(self.refusal(&output));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        match method {
            Method::Set if text.contains(SENT) => Ok(()),
            Method::Set => Err(self.failure("exited without sending the register")),
            Method::Get => {
                let dwords = parse_table(&text, data.len() / 4);
                let dwords =
                    dwords.ok_or_else(|| self.failure("did not print the whole register"))?;
                super::store_dwords(data, &dwords);
                Ok(())
            }
        }
    }
}

/// The values of rows like `0x00000004 | 0x00000002`, if they are exactly the `count` expected.
fn parse_table(text: &str, count: usize) -> Option<Vec<u32>> {
    let hex = |cell: &str| u32::from_str_radix(cell.trim().strip_prefix("0x")?, 16).ok();
    let row = |line: &str| {
        line.split_once('|')
            .and_then(|(left, right)| hex(left).zip(hex(right)))
    };
    let (addresses, values): (Vec<_>, Vec<_>) = text.lines().filter_map(row).unzip();
    addresses
        .into_iter()
        .eq((0..).step_by(4).take(count))
        .then_some(values)
}
