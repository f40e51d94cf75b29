//! `reg`: mlxreg's arguments and its tables.

use std::time::Duration;

use clap::{ArgGroup, Args};
use mlxreg_sys::{Access, Field, Layout, Register};
use serde_json::json;

use super::duration::parse_confirm;
use super::output::warn;
use super::safety::{Patience, Safety};
use super::{Context, Status};
use crate::habits::reg::{self, Request};
use crate::{Error, Result, Selection};

const EXAMPLES: &str = "\
Examples:
  roce-host reg -d mlx5_0 --reg_name QPTS --get
  roce-host reg -d mlx5_0 --reg_name QPTS --set trust_state=2 -y
  roce-host reg -d mlx5_0 --reg_name PPCC -i algo_slot=15 --op cmd_type=3 --get";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(group = ArgGroup::new("action").required(true).args(["get", "set", "show_reg", "show_regs"]))]
#[command(group = ArgGroup::new("register").args(["reg_name", "reg_id"]))]
pub struct Reg {
    /// An RDMA device, netdev, PCI address or /dev/mst node
    #[arg(short, long, value_name = "DEV")]
    device: Option<String>,
    /// The register's name
    #[arg(long, value_name = "NAME")]
    reg_name: Option<String>,
    /// The register's id; it is then printed as dwords
    #[arg(long, value_name = "ID")]
    reg_id: Option<String>,
    /// With --reg_id, the bytes to print [default: all]
    #[arg(long, value_name = "BYTES", requires = "reg_id", value_parser = |text: &str| reg::number(text).ok_or("not a number"))]
    reg_len: Option<u32>,
    /// Which instance [default: local_port=1, and 0 for the others]
    #[arg(short, long, value_name = "FIELD=VALUE,...")]
    indexes: Option<String>,
    /// Fields that steer the request, such as PPCC's cmd_type
    #[arg(short, long, value_name = "FIELD=VALUE,...")]
    op: Option<String>,
    /// Read the register
    #[arg(short, long, requires_all = ["device", "register"])]
    get: bool,
    /// Change these fields, verified, and so that `roce-host rollback` undoes it
    #[arg(short, long, value_name = "FIELD=VALUE,...", requires_all = ["device", "register"])]
    set: Option<String>,
    /// Make the change; without this, --set only shows it
    #[arg(short, long)]
    yes: bool,
    /// Bring the change back after a reboot or a driver reload, which mlxreg does not
    #[arg(long, conflicts_with = "get")]
    save: bool,
    /// Roll back unless `roce-host confirm` follows within this time, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_confirm, conflicts_with = "get")]
    confirm: Option<Duration>,
    /// List a register's fields
    #[arg(long, value_name = "NAME")]
    show_reg: Option<String>,
    /// List the registers
    #[arg(long)]
    show_regs: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Reg {
    pub(super) fn run(self, context: &Context) -> Result<Status> {
        if self.show_regs {
            return show_registers(context);
        }
        if let Some(name) = &self.show_reg {
            return show_fields(context, reg::layout(name)?);
        }
        let name = self.reg_name.as_deref().or(self.reg_id.as_deref());
        let layout = reg::layout(name.unwrap_or_default())?;
        if self.reg_len.is_some_and(|len| len as usize > layout.len) {
            return Err(Error::invalid(format!(
                "--reg_len: only the first {:#x} bytes of {} are known",
                layout.len, layout.name
            )));
        }
        let request = [&self.indexes, &self.op, &self.set]
            .into_iter()
            .flatten()
            .try_fold(Request::new(layout), |request, list| request.with(list))?;
        let device = self.device.as_deref().unwrap_or_default();
        if self.get {
            let reply = context.host_to_read()?.read_register(device, &request)?;
            let text = format!("Sending access register...\n\n{}", self.table(&reply));
            if context.out.json {
                context.out.result(&to_json(&reply), String::new)?;
            }
            context.out.text(&text)?;
            return Ok(Status::Fine);
        }

        let host = context.host()?;
        let translation = host.translate_register(device, &request)?;
        context.out.text(&format!(
            "You are about to send access register: {} with the following data:\n{}\n",
            layout.name,
            self.table(&translation.request)
        ))?;
        let safety = Safety {
            dry_run: !self.yes,
            once: !self.save,
            confirm: self.confirm,
            patience: self.patience,
            ..Safety::default()
        };
        let goal = (&translation.profile).into();
        let status = safety.change(context, &host, goal, &Selection::of([device]))?;
        if self.yes {
            return Ok(status);
        }
        warn("nothing was written; add -y to write it");
        Ok(Status::CouldNotTell)
    }

    fn table(&self, register: &Register) -> String {
        if self.reg_id.is_some() {
            let len = self.reg_len.map_or(usize::MAX, |len| len as usize);
            let dwords = register
                .bytes()
                .as_chunks()
                .0
                .iter()
                .zip((0..len).step_by(4));
            let row = |(dword, at): (&[u8; 4], _)| {
                format!("{at:#010x} | {:#010x}", u32::from_be_bytes(*dword))
            };
            return ruled("Address    | Data", 23, dwords.map(row));
        }
        let (rows, width) = named_fields(register.layout());
        let row = |(name, field)| format!("{name:width$} | {:#010x}", register.get(field));
        let title = format!("{:width$} | Data    ", "Field Name");
        ruled(&title, width + 14, rows.into_iter().map(row))
    }
}

/// The rows of a register's table, and the width that mlxreg gives their names.
fn named_fields(layout: &Layout) -> (Vec<(String, Field)>, usize) {
    let rows: Vec<_> = layout
        .elements()
        .into_iter()
        .map(|field| (field.to_string(), field))
        .collect();
    let longest = rows
        .iter()
        .map(|(name, _)| name.len())
        .fold("Field Name".len(), usize::max);
    (rows, longest + 3)
}

fn ruled(title: &str, width: usize, rows: impl Iterator<Item = String>) -> String {
    let rule = "=".repeat(width);
    let rows: String = rows.map(|row| row + "\n").collect();
    format!("{title}\n{rule}\n{rows}{rule}\n")
}

fn to_json(reply: &Register) -> serde_json::Value {
    let layout = reply.layout();
    let fields = named_fields(layout).0.into_iter();
    let fields: serde_json::Map<_, _> = fields
        .map(|(name, field)| (name, reply.get(field).into()))
        .collect();
    json!({ "register": layout.name, "id": layout.id, "fields": fields })
}

fn show_registers(context: &Context) -> Result<Status> {
    let mut names: Vec<_> = mlxreg_sys::reg::ALL
        .iter()
        .map(|layout| layout.name)
        .collect();
    names.sort();
    context.out.result(&json!({ "registers": names }), || {
        format!(
            "Available Access Registers\n{}\n{}\n",
            "=".repeat(104),
            names.join("\n")
        )
    })?;
    Ok(Status::Fine)
}

fn show_fields(context: &Context, layout: &Layout) -> Result<Status> {
    let (rows, width) = named_fields(layout);
    let place = |field: &Field| {
        let access = match field.access {
            Access::Index => "INDEX",
            Access::ReadWrite => "RW",
            Access::ReadOnly => "RO",
            Access::WriteOnly => "WO",
            Access::Op => "OP",
        };
        (field.offset / 32 * 4, field.shift(), field.width, access)
    };
    let describe = |(name, field): &(String, Field)| {
        let (address, offset, size, access) = place(field);
        json!({ "name": name, "address": address, "offset": offset, "size": size, "access": access })
    };
    let row = |(name, field): &(String, Field)| {
        let (address, offset, size, access) = place(field);
        format!("{name:width$} | {address:#010x}      | {offset:<13} | {size:<11} | {access}")
    };
    let fields: Vec<_> = rows.iter().map(describe).collect();
    let report = json!({ "register": layout.name, "id": layout.id, "fields": fields });
    context.out.result(&report, || {
        let title = format!(
            "{:width$} | Address (Bytes) | Offset (Bits) | Size (Bits) | Access",
            "Field Name"
        );
        ruled(&title, width + 58, rows.iter().map(row))
    })?;
    Ok(Status::Fine)
}
