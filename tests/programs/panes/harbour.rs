use std::collections::BTreeMap;

struct Ship {
    name: String,
    berth: Option<u32>,
}

fn tonnage(cargo: &[u32]) -> u32 {
    cargo.iter().sum()
}

fn main() {
    let ship = Ship { name: "Tern".to_string(), berth: Some(4) };
    let mut cargo = vec![10, 20, 30];
    let fees = BTreeMap::from([("pilot", 80), ("tug", 120)]);
    cargo.push(40);
    let total = tonnage(&cargo);
    println!("{} at {:?}: {total} t, {} fees", ship.name, ship.berth, fees.len());
    assert!(total < 50, "overloaded");
}
