//! The registers of the selected frame.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{change_mark, clean, whereabouts};
use crate::protocol::inspect::{Node, Register, Want};
use crate::ui::actions::action;
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

pub const KIND: Kind = Kind {
    title: "Registers",
    new: || Box::<Registers>::default(),
    actions: &[action("registers.all", "All or the general registers", |ide, _| {
        ide.with(|registers: &mut Registers| registers.shows_all ^= true);
    })],
};

#[derive(Default)]
pub struct Registers {
    view: View,
    shows_all: bool,
}

fn all<'a>(cx: &Cx<'a>) -> &'a [Register] {
    &cx.state.debug.inspection.process.registers
}

fn line(register: &Register, cx: &Cx) -> Line<'static> {
    let (style, hex) =
        (if register.is_changed { cx.theme.changed } else { Default::default() }, clean(&register.hex));
    let natural = register.natural.strip_prefix(&hex).unwrap_or(&register.natural).trim_start();
    let name = Span::styled(format!("{:<7} ", clean(&register.name)), cx.theme.accent);
    match hex.is_empty() {
        true => vec![name, Span::styled(clean(natural), style)].into(),
        false => {
            vec![name, Span::styled(format!("{hex:<14} "), style), Span::styled(clean(natural), cx.theme.dim)]
                .into()
        }
    }
}

impl Registers {
    pub(super) fn selected(&self, cx: &Cx) -> Option<Node> {
        let register = all(cx).get(self.view.cursor())?;
        let name = format!("${}", register.name);
        let address = register.hex.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        Some(Node {
            expression: name.clone(),
            name,
            value: register.natural.clone(),
            address,
            ..Node::default()
        })
    }
}

impl Pane for Registers {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let registers = all(cx);
        self.view.draw(area, buf, cx, registers.len(), |row| Row {
            gutter: change_mark(registers[row].is_changed, cx).into(),
            line: line(&registers[row], cx),
            ..Row::default()
        });
        if registers.is_empty() {
            text::placeholder(buf, area, "The registers show here when the program stops.", cx.theme.dim);
        }
        cx.want(Want::Registers { all: self.shows_all });
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        all(cx).get(row).map(|register| text::plain(&line(register, cx))).unwrap_or_default()
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let Node { name, value, .. } = self.selected(cx)?;
        Some(format!("The register {name} is {value}{}. What does it hold?", whereabouts(cx)))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        let others = if self.shows_all { "general" } else { "all" };
        vec![
            ("debug.step_instruction", "step"),
            ("registers.all", others),
            ("value.set", "set"),
            ("value.examine", "memory"),
        ]
    }
}
