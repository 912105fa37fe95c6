//! A line of /proc/PID/stat.

pub struct Stat<'a> {
    pub pid: u32,
    pub name: &'a str,
    pub state: char,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    /// In clock ticks, as is `started`, which counts from boot.
    pub cpu: u64,
    pub threads: u64,
    pub started: u64,
}

impl<'a> Stat<'a> {
    /// The name may hold blanks and parentheses.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (pid, rest) = line.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        // As proc(5) numbers them.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let id = |number| u32::try_from(field(number)?).ok();
        Some(Self {
            pid: pid.parse().ok()?,
            name,
            state: rest.chars().next()?,
            parent: id(4)?,
            group: id(5)?,
            session: id(6)?,
            cpu: field(14)?.saturating_add(field(15)?),
            threads: field(20)?,
            started: field(22)?,
        })
    }
}
