//! Builds images with no registry, and loads them into the node.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::node::Lab;
use super::{ROOT, output};
use crate::support::program;

pub const PAUSE: &str = "localhost/pause:1";
pub const REPOSITORY: &str = "localhost/plimsoll";
pub const RELEASED: &str = "localhost/plimsoll:released";
pub const PYTHON_ENGINE: &str = "localhost/python-engine:1";

/// Each pod's sandbox.
pub fn pause(lab: &Lab) {
    let recipe = "FROM scratch\nCOPY --from=build /rootfs /\nENTRYPOINT [\"/sleep\", \"86400\"]";
    build(lab, PAUSE, |rootfs| {
        fs::copy(program("busybox").get_program(), rootfs.join("sleep")).unwrap();
        recipe.into()
    });
}

/// The image that deploy/release ships, made of the binary under test.
pub fn plimsoll(lab: &Lab) {
    let folder = TempDir::new_in("/run").unwrap();
    let sums = output(
        Command::new(format!("{ROOT}/deploy/release"))
            .env("TMPDIR", folder.path())
            .arg(folder.path())
            .arg(env!("CARGO_BIN_EXE_plimsoll")),
    );
    output(
        program("sha256sum")
            .current_dir(folder.path())
            .args(["--check", "SHA256SUMS"]),
    );
    let mut files = sums.split_whitespace();
    let image = files.find(|file| file.ends_with("-image.tar")).unwrap();
    import(lab, &folder.path().join(image));
}

pub fn released(lab: &Lab) {
    build(lab, RELEASED, |rootfs| {
        let mut gather = Command::new(format!("{ROOT}/deploy/gather"));
        output(
            gather
                .arg(program("plimsoll-released").get_program())
                .arg(rootfs),
        );
        "FROM scratch\nCOPY --from=build /rootfs /\nUSER 65532\nENTRYPOINT [\"/plimsoll\"]".into()
    });
}

/// The example engine, on this machine's Python in place of a base image.
pub fn python_engine(lab: &Lab) {
    build(lab, PYTHON_ENGINE, |rootfs| {
        let (example, app) = (format!("{ROOT}/examples/python-engine"), rootfs.join("app"));
        let gather = format!("{ROOT}/tests/e2e/real/helm/gather_python.py");
        let python = output(program("python").arg(gather).arg(&example).arg(rootfs));
        output(Command::new(format!("{example}/generate")).arg(app));
        let command = serde_json::json!([python.trim()]);
        format!("FROM scratch\nCOPY --from=build /rootfs /\nUSER 65532\nENTRYPOINT {command}")
    });
}

/// `fill` fills the folder that the recipe sees as `/rootfs` of the stage `build`, and returns the recipe.
fn build(lab: &Lab, name: &str, fill: impl FnOnce(&Path) -> String) {
    let work = TempDir::new_in("/run").unwrap();
    let rootfs = work.path().join("stage/rootfs");
    fs::create_dir_all(&rootfs).unwrap();
    fs::write(work.path().join("Dockerfile"), fill(&rootfs)).unwrap();
    let buildah = |args: &[&str]| {
        let mut command = program("buildah");
        command.current_dir(work.path()).env("TMPDIR", work.path());
        output(
            command
                .args([
                    "--storage-driver=vfs",
                    "--root=/run/buildah/root",
                    "--runroot=/run/buildah/run",
                ])
                .args(args),
        );
    };
    let stage = format!(
        "--build-context=build={}",
        work.path().join("stage").display()
    );
    buildah(&[
        "build",
        "--pull-never",
        "--isolation=chroot",
        "--file=Dockerfile",
        &stage,
        "--tag",
        name,
        "stage",
    ]);
    buildah(&["push", name, &format!("docker-archive:image.tar:{name}")]);
    import(lab, &work.path().join("image.tar"));
}

fn import(lab: &Lab, archive: &Path) {
    output(lab.ctr().args(["images", "import"]).arg(archive));
}
