//! Rust closures as functions of scripts.

use std::sync::Arc;

use super::Data;
use crate::error::{Error, Result};

/// A closure of up to six arguments that convert from [`Data`], whose result converts to it.
/// `Arguments` is the tuple of their types, which the compiler infers.
pub trait HostFunction<Arguments>: Send + Sync + 'static {
    /// Converts the arguments and calls it. Fails if there are too many or one is of another type, or as it does.
    fn call(&self, arguments: Vec<Data>) -> Result<Data>;
}

macro_rules! host_function {
    ($($argument:ident)*) => {
        impl<Body, Output, $($argument),*> HostFunction<($($argument,)*)> for Body
        where
            Body: Fn($($argument),*) -> Result<Output> + Send + Sync + 'static,
            Output: Into<Data>,
            $($argument: TryFrom<Data, Error: Into<Error>>,)*
        {
            fn call(&self, arguments: Vec<Data>) -> Result<Data> {
                let (names, given): (&[&str], _) = (&[$(stringify!($argument)),*], arguments.len());
                if given > names.len() {
                    return Err(Error::script(format!("it takes {} argument(s), and got {given}", names.len())));
                }
                let _rest = &mut arguments.into_iter().chain(std::iter::repeat(Data::Missing)).zip(1..);
                self($(next::<$argument>(_rest)?),*).map(Into::into)
            }
        }
    };
}

host_function!();
host_function!(A);
host_function!(A B);
host_function!(A B C);
host_function!(A B C D);
host_function!(A B C D E);
host_function!(A B C D E F);

fn next<T: TryFrom<Data, Error: Into<Error>>>(rest: &mut impl Iterator<Item = (Data, usize)>) -> Result<T> {
    let (argument, number) = rest.next().expect("missing arguments never run out");
    T::try_from(argument).map_err(|error| error.into().within(format_args!("argument {number}")))
}

/// Any [`HostFunction`], whose errors start with its name.
pub(crate) type Function = Arc<dyn Fn(Vec<Data>) -> Result<Data> + Send + Sync>;

impl super::Supplies {
    pub fn add_function<Arguments>(&mut self, name: &str, function: impl HostFunction<Arguments>) {
        let owner = name.to_owned();
        let call = move |arguments| function.call(arguments).map_err(|error| error.within(&owner));
        self.functions.insert(name.to_owned(), Arc::new(call));
    }
}
