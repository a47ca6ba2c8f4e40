//! CEL selectors of devices, with Kubernetes' functions for quantities and versions.
//!
//! A quantity is the list of its thousandths, and a version that of its three numbers, so one comparison serves both.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::extractors::This;
use cel::{
    Context, DeclarationError, Env, ExecutionError, IdedExpr, RuntimeOptions, Value, extensions,
};

use super::devices::{Attribute, Device, Milli};

/// With the API server's limit on an expression's length, these bound its cost.
const MOST_ITERATIONS: u64 = 1000;
const MOST_DEPTH: u16 = 16;

/// So many parsed expressions are remembered, and so many verdicts for each device.
const MOST_PROGRAMS: usize = 1000;
const MOST_VERDICTS: usize = 256;

type Numbers = Arc<Vec<Value>>;

struct Interpreter {
    env: Arc<Env>,
    functions: Context<'static, 'static>,
    programs: HashMap<String, Result<IdedExpr, String>>,
}

thread_local! {
    static INTERPRETER: RefCell<Interpreter> = RefCell::new(Interpreter::new().expect("the functions' names are distinct"));
}

impl Device {
    /// Evaluates a CEL selector, once.
    pub(crate) fn matches(&self, expression: &str) -> Result<bool, String> {
        let mut verdicts = self.verdicts.borrow_mut();
        if let Some(verdict) = verdicts.get(expression) {
            return verdict.clone();
        }
        if verdicts.len() == MOST_VERDICTS {
            verdicts.clear();
        }
        verdicts.entry(expression.to_owned()).or_insert(evaluate(expression, self)).clone()
    }
}

fn evaluate(expression: &str, device: &Device) -> Result<bool, String> {
    INTERPRETER.with_borrow_mut(|Interpreter { env, functions, programs }| {
        if programs.len() == MOST_PROGRAMS {
            programs.clear();
        }
        let parse = || {
            env.parser()
                .max_recursion_depth(MOST_DEPTH)
                .parse(expression)
                .map_err(|error| error.to_string())
        };
        let program = programs
            .entry(expression.to_owned())
            .or_insert_with(parse)
            .as_ref()
            .map_err(String::clone)?;
        let mut scope = functions.new_inner_scope();
        scope.add_variable_from_value("device", variable(device, expression));
        match scope.resolve(program).map_err(|error| error.to_string())? {
            Value::Bool(verdict) => Ok(verdict),
            _ => Err("it gives neither true nor false".to_owned()),
        }
    })
}

impl Interpreter {
    fn new() -> Result<Self, DeclarationError> {
        let mut env = Env::stdlib();
        env.add_extension(extensions::strings)?;
        env.add_extension(extensions::bindings)?;
        env.add_extension(extensions::sets)?;
        env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
        let env = Arc::new(env);
        let mut functions = Context::with_env(Arc::clone(&env));
        let read = |name, value: Option<Value>| {
            value.ok_or_else(|| ExecutionError::function_error(name, "its argument is not one"))
        };
        functions.add_function("quantity", move |text: Arc<String>| {
            read("quantity", Milli::parse(&text).map(quantity))
        })?;
        functions
            .add_function("semver", move |text: Arc<String>| read("semver", version(&text)))?;
        functions.add_function("compareTo", |This(one): This<Numbers>, other: Numbers| {
            compare(&one, &other) as i64
        })?;
        functions.add_function("isLessThan", |This(one): This<Numbers>, other: Numbers| {
            compare(&one, &other).is_lt()
        })?;
        functions.add_function("isGreaterThan", |This(one): This<Numbers>, other: Numbers| {
            compare(&one, &other).is_gt()
        })?;
        for (index, name) in ["major", "minor", "patch"].into_iter().enumerate() {
            functions.add_function(name, move |This(numbers): This<Numbers>| {
                read(name, numbers.get(index).cloned())
            })?;
        }
        Ok(Self { env, functions, programs: HashMap::new() })
    }
}

fn compare(one: &[Value], other: &[Value]) -> Ordering {
    one.partial_cmp(other).unwrap_or(Ordering::Equal)
}

fn quantity(amount: Milli) -> Value {
    vec![Value::UInt(amount.0)].into()
}

/// A release comes after its pre-releases, which are in the order of their text.
fn version(text: &str) -> Option<Value> {
    let text = text.split('+').next()?;
    let (core, early) = text.split_once('-').unwrap_or((text, "~"));
    let numbers: Vec<_> =
        core.split('.').map(|number| number.parse().ok().map(Value::Int)).collect::<Option<_>>()?;
    (numbers.len() == 3).then(|| [numbers, vec![early.into()]].concat().into())
}

fn attribute(value: &Attribute) -> Option<Value> {
    let plain = value
        .int
        .map(Value::Int)
        .or(value.bool.map(Value::Bool))
        .or(value.string.clone().map(Value::from));
    plain.or_else(|| version(value.version.as_ref()?))
}

fn variable(device: &Device, expression: &str) -> Value {
    let by_domain = |values: Vec<(&String, Value)>| {
        // A domain that the device lacks is an empty map, and only one that the expression quotes can be asked for.
        let quoted = expression.split(['"', '\'']).filter(|text| text.contains('.'));
        let mut domains: HashMap<_, HashMap<_, _>> =
            quoted.map(|domain| (domain.to_owned(), HashMap::new())).collect();
        for (name, value) in values {
            let (domain, name) = name.split_once('/').unwrap_or((&device.id.driver, name));
            domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
        }
        Value::from(domains)
    };
    let attributes =
        device.attributes.iter().filter_map(|(name, value)| Some((name, attribute(value)?)));
    let capacity = device.capacity.iter().map(|(name, capacity)| (name, quantity(capacity.value)));
    Value::from(HashMap::from([
        ("driver", device.id.driver.as_str().into()),
        ("attributes", by_domain(attributes.collect())),
        ("capacity", by_domain(capacity.collect())),
        ("allowMultipleAllocations", Value::Bool(device.is_shareable)),
    ]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::kube::objects::{Slice, SliceObject};

    #[test]
    fn selectors_see_a_device_as_kubernetes_shows_it_and_are_bounded() {
        // The scheduler runs on the main thread, whose stack is this large.
        std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(evaluate_cases)
            .unwrap()
            .join()
            .unwrap();
    }

    fn evaluate_cases() {
        let attributes = json!({"model": {"string": "A100"}, "driver": {"version": "1.10.0"}, "pci.io/root": {"int": 3}});
        let device = json!({"name": "0", "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}});
        let object: SliceObject = serde_json::from_value(
            json!({"spec": {"driver": "gpu.io", "nodeName": "a", "devices": [device]}}),
        )
        .unwrap();
        let slice = Slice::from(object);
        let many = format!("{:?}", [0; 100]);
        let cases = [
            ("device.driver == 'gpu.io' && device.attributes['pci.io'].root == 3", Some(true)),
            ("device.attributes['gpu.io'].model.lowerAscii().matches('^a1')", Some(true)),
            (
                "cel.bind(own, device.attributes['gpu.io'], own.driver.isGreaterThan(semver('1.9.0')))",
                Some(true),
            ),
            ("device.capacity['gpu.io'].memory.compareTo(quantity('81920Mi')) == 0", Some(true)),
            ("device.capacity['gpu.io'].memory.isLessThan(quantity('80G'))", Some(false)),
            ("'model' in device.attributes['other.io']", Some(false)),
            ("device.attributes['gpu.io'].absent == 1", None),
            ("device.driver", None),
            (&format!("{many}.all(x, {many}.all(y, x == y))"), None),
            (&format!("{}true{}", "(".repeat(2000), ")".repeat(2000)), None),
        ];
        for (expression, verdict) in cases {
            assert_eq!(slice.devices[0].matches(expression).ok(), verdict, "{expression}");
        }
    }
}
