//! libFuzzer on one target. `fuzz/run` builds and starts it.

#![no_main]

use std::{env, fs, sync::LazyLock};

use plimsoll_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("PLIMSOLL_FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("the targets are {:?}", TARGETS.map(|x| x.name)))
});

libfuzzer_sys::fuzz_target!(
    init: fs::write("corpus/seed", (TARGET.seed)()).expect("write into the corpus"),
    |bytes: &[u8]| {
        (TARGET.accepts)(bytes);
    }
);
