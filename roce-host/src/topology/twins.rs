//! Joins the PCI functions that are one physical port, as on Socket Direct cards and DGX Spark.

use std::collections::HashMap;

use super::Topology;
use crate::Device;
use crate::machine::Machine;
use crate::model::{Attempt, if_present};

impl Topology {
    /// Twins have the same chip and the same port name. The first in PCI order stands for the port.
    pub(super) fn join_twins(&mut self, machine: &dyn Machine) -> Attempt {
        if self.ports.len() < 2 {
            return Ok(());
        }
        let mut places: HashMap<_, usize> = HashMap::new();
        let mut joined: Vec<Device> = Vec::new();
        for mut function in std::mem::take(&mut self.ports) {
            let marks = self.marks(machine, &function)?;
            let Some(&place) = marks.iter().find_map(|mark| places.get(mark)) else {
                places.extend(marks.into_iter().map(|mark| (mark, joined.len())));
                joined.push(function);
                continue;
            };
            let port = &mut joined[place];
            let mut own = Vec::new();
            for rdma in self.rdma.iter_mut().filter(|rdma| rdma.uses(&function)) {
                rdma.ports.retain(|id| *id != function.id);
                rdma.ports.push(port.id.clone());
                own.extend((!rdma.is_virtual()).then(|| rdma.clone()));
            }
            function.ports = vec![port.id.clone()];
            port.twins.push(function);
            port.twins.append(&mut own);
        }
        self.ports = joined;
        Ok(())
    }

    /// The chip's id beside the port's name. The RDMA device gives that id once `mlx5_ib` is
    /// loaded, and the netdev does where the function manages the card's switch.
    fn marks(&self, machine: &dyn Machine, function: &Device) -> Attempt<Vec<[String; 2]>> {
        let read = |path: String| if_present(machine.text(&format!("/sys/class/{path}")));
        let Some(name) = read(format!("net/{}/phys_port_name", function.name))? else {
            return Ok(Vec::new());
        };
        let rdma = self.rdma_of(function);
        let paths = [
            Some(format!("net/{}/phys_switch_id", function.name)),
            rdma.map(|rdma| format!("infiniband/{}/sys_image_guid", rdma.name)),
        ];
        let mut marks = Vec::new();
        for path in paths.into_iter().flatten() {
            let id = read(path)?.filter(|id| id.contains(|digit| !"0:".contains(digit)));
            marks.extend(id.map(|id| [id, name.clone()]));
        }
        Ok(marks)
    }
}
