//! Imports: `std/*` from the binary, and anything else from the script's own folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rhai::{AST, Engine, EvalAltResult, Module, ModuleResolver, Position, Scope};

use super::call::{Outcome, throw};
use super::{Script, Session};
use crate::error::{Error, Result};
use crate::table::lock;

pub(super) const STANDARD: [(&str, &str); 7] = [
    ("std/cstock", include_str!("../../stdlib/cstock.rhai")),
    ("std/earnings", include_str!("../../stdlib/earnings.rhai")),
    ("std/factors", include_str!("../../stdlib/factors.rhai")),
    ("std/han", include_str!("../../stdlib/han.rhai")),
    ("std/models", include_str!("../../stdlib/models.rhai")),
    ("std/polarity", include_str!("../../stdlib/polarity.rhai")),
    ("std/scenarios", include_str!("../../stdlib/scenarios.rhai")),
];
const MAX_MODULES: usize = 200;

pub(super) struct Resolver {
    session: Arc<Session>,
    /// `None` while a module is being loaded.
    modules: Mutex<BTreeMap<Arc<str>, Option<Arc<Module>>>>,
}

/// Compiles a script under its name, and keeps its text for messages.
pub(super) fn compile(engine: &Engine, session: &Session, script: &Script) -> Outcome<AST> {
    lock(&session.files).insert(script.name.clone(), script.clone());
    let mut ast = engine.compile(&*script.text)?;
    ast.set_source(&*script.name);
    Ok(ast)
}

impl Resolver {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session, modules: Mutex::default() }
    }
}

/// A path is taken from the folder of the file that imports it, and must end up inside the script's folder.
fn find(root: Option<&Path>, importer: Option<&Path>, path: &str) -> Result<Script> {
    if path.starts_with("std/") {
        let module = STANDARD.iter().find(|(name, _)| *name == path.trim_end_matches(".rhai"));
        return module
            .map(|(name, text)| Script::from_text(name, text))
            .ok_or_else(|| Error::unknown("module", path, STANDARD.map(|(name, _)| name)));
    }
    let outside = || {
        Error::script(format!("cannot import `{path}`"))
            .hint("imports come from the script's folder, or below it, or from std/")
    };
    let root = root.ok_or_else(outside)?;
    let file = importer.unwrap_or(root).join(format!("{}.rhai", path.trim_end_matches(".rhai")));
    let real = |path: &Path| path.canonicalize().ok();
    // One message whether or not a file outside exists, so that a script cannot probe for files.
    let within: PathBuf = real(&file)
        .zip(real(root))
        .and_then(|(file, root)| Some(file.strip_prefix(root).ok()?.to_owned()))
        .ok_or_else(outside)?;
    Script::from_file(root.join(within))
}

/// A script and the modules whose import it or they spell out, found without running it.
pub(super) fn with_imports(script: &Script) -> Vec<Script> {
    let (mut all, mut next) = (vec![script.clone()], 0);
    while let Some(importer) = all.get(next).filter(|_| next < MAX_MODULES).cloned() {
        let paths = importer
            .text
            .split("import")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next());
        for module in paths.filter_map(|path| find(script.folder.as_deref(), importer.folder.as_deref(), path).ok()) {
            all.extend(all.iter().all(|known| known.name != module.name).then_some(module));
        }
        next += 1;
    }
    all
}

impl ModuleResolver for Resolver {
    fn resolve(&self, engine: &Engine, importer: Option<&str>, path: &str, position: Position) -> Outcome<Arc<Module>> {
        let refuse = |error: Error| throw(error.at(self.session.origin(importer, position).as_ref()), position);
        let folder = importer.and_then(|name| lock(&self.session.files).get(name)?.folder.clone());
        let script = find(self.session.script.folder.as_deref(), folder.as_deref(), path).map_err(refuse)?;
        {
            let mut modules = lock(&self.modules);
            match modules.get(&script.name) {
                Some(Some(module)) => return Ok(module.clone()),
                Some(None) => {
                    return Err(refuse(Error::script(format!("`{path}` imports itself, directly or through others"))));
                }
                None if modules.len() == MAX_MODULES => {
                    return Err(refuse(Error::script(format!("a script can import at most {MAX_MODULES} modules"))));
                }
                None => modules.insert(script.name.clone(), None),
            };
        }
        let module =
            compile(engine, &self.session, &script).and_then(|ast| Module::eval_ast_as_new(Scope::new(), &ast, engine));
        let module =
            Arc::new(module.map_err(|error| EvalAltResult::ErrorInModule(script.name.to_string(), error, position))?);
        lock(&self.modules).insert(script.name, Some(module.clone()));
        Ok(module)
    }
}
