//! Launches. One thread runs a kernel's first instructions, which is enough to store and to fault.

use std::collections::BTreeMap;

use super::ptx::{Kernel, Needs};
use crate::abi::{Handle, In, READ_WRITE};
use crate::driver::Driver;
use crate::error::{ILLEGAL_ADDRESS, INVALID_HANDLE, LAUNCH_FAILED, Outcome};
use crate::memory::region::Claim;
use crate::work::transfer::{Extent, Side, Strides, fill};
use crate::work::{Sort, Work};

enum Effect {
    Store { address: u64, value: u32 },
    Trap,
}

fn effects<'k>(kernel: &'k Kernel, mut values: BTreeMap<&'k str, u64>) -> Vec<Effect> {
    let mut effects = Vec::new();
    let mut run = |words: &'k Vec<String>| {
        let value = |operand: &str| -> Option<u64> {
            let term = |term: &str| values.get(term).copied().or(term.parse().ok());
            operand.split('+').try_fold(0u64, |sum, part| Some(sum.wrapping_add(term(part)?)))
        };
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| words[0].starts_with(prefix));
        match &words[..] {
            [_, to, from] if is(&["ld.param", "mov", "cvta"]) => {
                _ = values.insert(to, value(from)?)
            }
            [name, to, from] if is(&["st.global", "st.u32"]) && name.ends_with("32") => {
                effects.push(Effect::Store { address: value(to)?, value: value(from)? as u32 });
            }
            [name] if name == "trap" => effects.push(Effect::Trap),
            _ => return None,
        }
        Some(())
    };
    kernel.instructions.iter().try_for_each(&mut run);
    effects
}

impl Driver {
    /// Loads the kernel if this is its first use, and reads its arguments.
    pub fn prepare_launch(
        &mut self,
        function: Handle,
        shape: [u32; 6],
        arguments: In<In<u8>>,
    ) -> Outcome<(Work, Needs)> {
        let (context, sort) = (self.current()?, Sort::Kernel { function, shape });
        let function = self.functions.get(&function).ok_or(INVALID_HANDLE)?;
        let (owner, kernel) = (function.owner, function.kernel.clone());
        let module = self.module(owner)?;
        let module = &self.modules[&module];
        let (program, addresses) = (module.program.clone(), module.addresses.clone());
        let names = program.globals.iter().map(|global| global.name.as_str());
        let mut values: BTreeMap<_, _> = names.zip(addresses).collect();
        for (index, parameter) in kernel.parameters.iter().enumerate() {
            let bytes = arguments.at(index)?.all(parameter.size.min(8) as usize)?;
            let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            self.touch(value);
            values.insert(&parameter.name, value);
        }
        let step = |effect| match effect {
            Effect::Store { address, value } => self.store(context, address, value),
            Effect::Trap => Err(LAUNCH_FAILED),
        };
        let steps: Vec<_> = effects(&kernel, values).into_iter().map(step).collect();
        Ok((
            Work::new(sort, move || steps.iter().try_for_each(|step| step.clone()?.run())),
            kernel.needs,
        ))
    }

    fn store(&self, context: Handle, address: u64, value: u32) -> Outcome<Work> {
        let block =
            self.blocks.find(address).ok().filter(|b| self.access(b, context) == READ_WRITE);
        let region = block.and_then(|_| self.region(address, 4, Claim::Device).ok());
        let to = Side { region: region.ok_or(ILLEGAL_ADDRESS)?, strides: Strides::default() };
        Ok(fill(to, Extent::linear(4), value, 4))
    }
}
