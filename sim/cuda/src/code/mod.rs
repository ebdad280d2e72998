//! Modules, libraries and their kernels. A library becomes a module in a context when something
//! there first needs it.

pub mod kernel;
pub mod ptx;

use std::sync::Arc;

use crate::abi::Handle;
use crate::driver::{self, Driver, new_handle};
use crate::error::{INVALID_HANDLE, NOT_FOUND, Outcome};
use crate::memory::block::Kind;
use crate::memory::plain::Residency;
use ptx::{Kernel, Program};

pub struct Library(pub Arc<Program>);

pub struct Module {
    pub context: Handle,
    pub library: Option<Handle>,
    program: Arc<Program>,
    /// The address of each of the program's globals.
    addresses: Vec<u64>,
}

/// A `CUfunction` if its owner is a module, and a `CUkernel` if that is a library.
pub struct Function {
    pub owner: Handle,
    pub kernel: Arc<Kernel>,
}

impl Driver {
    pub fn load(&mut self, program: Arc<Program>, library: Option<Handle>) -> Outcome<Handle> {
        let (context, handle) = (self.current()?, new_handle());
        self.context(context)?.support(program.call_stack)?;
        let place = |global: &ptx::Variable| {
            let managed = global.is_managed.then(|| Kind::Managed(Residency::default()));
            self.allocate(context, managed.unwrap_or(Kind::Global(handle)), global.size.max(1))
        };
        let addresses = program.globals.iter().map(place).collect::<Outcome<_>>();
        let addresses = addresses.inspect_err(|_| self.unload(handle))?;
        self.modules.insert(handle, Module { context, library, program, addresses });
        Ok(handle)
    }

    /// Removes a module or a library, and all that came from it.
    pub fn unload(&mut self, handle: Handle) {
        let loaded = self.modules.iter().filter(|(_, module)| module.library == Some(handle));
        for module in loaded.map(|(&module, _)| module).collect::<Vec<_>>() {
            self.unload(module);
        }
        self.libraries.remove(&handle);
        for address in self.modules.remove(&handle).into_iter().flat_map(|gone| gone.addresses) {
            let _ = self.blocks.remove(address);
        }
        self.functions.retain(|_, function| function.owner != handle);
        self.blocks.retain(|block| !matches!(block.kind, Kind::Global(owner) if owner == handle));
    }

    /// The owner itself if it is a module, or else the library's module in the current context.
    pub fn module(&mut self, owner: Handle) -> Outcome<Handle> {
        let context = self.current()?;
        if self.modules.contains_key(&owner) {
            return Ok(owner);
        }
        let program = self.libraries.get(&owner).ok_or(INVALID_HANDLE)?.0.clone();
        let mut modules = self.modules.iter();
        match modules.find(|(_, m)| m.library == Some(owner) && m.context == context) {
            Some((&module, _)) => Ok(module),
            None => self.load(program, Some(owner)),
        }
    }

    /// The address and size of a global.
    pub fn global(&mut self, owner: Handle, name: &str) -> Outcome<(u64, u64)> {
        let module = self.module(owner)?;
        let Module { program, addresses, .. } = &self.modules[&module];
        let index =
            program.globals.iter().position(|global| global.name == name).ok_or(NOT_FOUND)?;
        Ok((addresses[index], program.globals[index].size))
    }

    pub fn function(&mut self, owner: Handle, name: &str) -> Outcome<Handle> {
        let mut known = self.functions.iter();
        if let Some((&handle, _)) = known.find(|(_, f)| f.owner == owner && f.kernel.name == name) {
            return Ok(handle);
        }
        let program = self.modules.get(&owner).map(|module| &module.program);
        let program = program.or(self.libraries.get(&owner).map(|l| &l.0)).ok_or(INVALID_HANDLE)?;
        let kernel = program.kernels.iter().find(|k| k.name == name).ok_or(NOT_FOUND)?.clone();
        Ok(driver::register(&mut self.functions, Function { owner, kernel }))
    }
}
