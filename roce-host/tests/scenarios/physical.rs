//! The scenarios on a named port of this machine, which is put back afterwards.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pfcc, ppcc, qpdpm, qpts, roce_accl};
use tempfile::TempDir;

use crate::everywhere;
use crate::rig::{Output, Rig, driver_view, local_sh};
use crate::tools::{Port, Tool, mstreg};

struct Physical {
    port: [Port; 1],
    work: TempDir,
}

impl Physical {
    fn new(name: &str) -> Self {
        let topology = roce_host::Host::linux().topology().unwrap();
        let [port] = topology.named(name).unwrap()[..] else {
            panic!("{name} is a bond; name a port that is in none")
        };
        assert!(
            port.bond.is_none(),
            "{name} is in a bond; name a port that is in none"
        );
        let rdma = topology
            .rdma_of(port)
            .expect("the port has no RDMA device")
            .name
            .clone();
        // Kept, so that the starting state can be restored by hand whatever happens to this process.
        let work = tempfile::Builder::new()
            .prefix("roce-host-test")
            .disable_cleanup(true)
            .tempdir_in("/var/tmp")
            .unwrap();
        let this = Self {
            port: [Port {
                netdev: port.name.clone(),
                rdma,
                pci: port.pci.clone(),
            }],
            work,
        };
        this.ok(
            "command -v mstreg dcb ethtool ip && roce-host snapshot -o $WORK/start.json $PORTS",
        );
        this.ok("[ ! -e /etc/nccl.conf ] || cp -p /etc/nccl.conf $WORK/");
        println!(
            "To go back by hand: roce-host restore --once {}/start.json",
            this.work.path().display()
        );
        this
    }

    fn put_back(&self) -> Output {
        self.sh("rm -rf $WORK/state && roce-host restore $WORK/start.json && rm -rf $WORK/state &&
            if [ -e $WORK/nccl.conf ]; then cp $WORK/nccl.conf /etc/nccl.conf; else rm -f /etc/nccl.conf; fi")
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.put_back();
        println!("Restoring the port exited {status}.\n{stdout}{stderr}");
    }
}

impl Rig for Physical {
    fn ports(&self) -> &[Port] {
        &self.port
    }

    fn sh(&self, line: &str) -> Output {
        let work = self.work.path().display().to_string();
        let ports = format!("-d {}", self.port[0].pci);
        local_sh(
            line,
            &[
                ("WORK", &work),
                ("ROCE_HOST_STATE_DIR", &format!("{work}/state")),
                ("ROOT", ""),
                ("PORTS", &ports),
            ],
        )
    }

    fn tool(&self, port: &Port, tool: Tool) {
        self.ok(&tool.command(port));
    }

    fn register(&self, port: &Port, request: Register) -> Register {
        let table = self.ok(&format!(
            "{} --get",
            mstreg(&port.pci, "--indexes", &request)
        ));
        let dword = |line: &str| u32::from_str_radix(line.split_once("| 0x")?.1.trim(), 16).ok();
        let bytes: Vec<u8> = table
            .lines()
            .filter_map(dword)
            .flat_map(u32::to_be_bytes)
            .collect();
        Register::from_bytes(request.layout(), &bytes).expect(&table)
    }

    fn settings(&self) -> String {
        let port = &self.port[0];
        let flow = self.register(port, Register::new(&pfcc::LAYOUT));
        let fields = [
            pfcc::PFCTX,
            pfcc::PFCRX,
            pfcc::PPTX,
            pfcc::PPRX,
            pfcc::BUF_OWNERSHIP,
            pfcc::DEVICE_STALL_CRITICAL_WATERMARK,
        ];
        let dcqcn = Register::new(&ppcc::LAYOUT)
            .with(ppcc::CMD_TYPE, ppcc::command::ENABLE_STATE)
            .with(ppcc::ALGO_SLOT, 15);
        let whole = [&qpts::LAYOUT, &qpdpm::LAYOUT, &roce_accl::LAYOUT]
            .map(|layout| self.register(port, Register::new(layout)));
        let dcqcn = self.register(port, dcqcn).get(ppcc::VALUE);
        format!(
            "{:?} {dcqcn} {:x?}\n{}",
            fields.map(|field| flow.get(field)),
            whole.each_ref().map(Register::bytes),
            self.ok(&driver_view(port))
        )
    }

    fn reset(&self) {
        let output = self.put_back();
        assert_eq!(output.status, 0, "{output:?}");
    }

    fn counts(&self) -> Option<Vec<(u64, u64)>> {
        None
    }
}

#[test]
#[ignore = "changes the port named in ROCE_HOST_TEST_PORT, and bounces its link many times"]
fn named_port() {
    let name = std::env::var("ROCE_HOST_TEST_PORT")
        .expect("set ROCE_HOST_TEST_PORT to the port that may be changed");
    let rig = Physical::new(&name);
    let start = rig.state();
    everywhere::run(&rig, &everywhere::all());
    rig.reset();
    assert_eq!(rig.state(), start);
}
