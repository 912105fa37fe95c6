//! The squarified treemap of Bruls, Huizing and van Wijk.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tile {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// Fills `room` with one tile for each size, in proportion. Sizes are positive, and best given largest first.
pub fn squarify(sizes: &[f64], mut room: Tile) -> Vec<Tile> {
    let scale = room.width * room.height / sizes.iter().sum::<f64>();
    if !scale.is_normal() {
        return vec![Tile { width: 0.0, height: 0.0, ..room }; sizes.len()];
    }
    let areas: Vec<f64> = sizes.iter().map(|size| size * scale).collect();
    let (mut tiles, mut rest) = (Vec::with_capacity(sizes.len()), &areas[..]);
    while !rest.is_empty() {
        let is_column = room.width >= room.height;
        let side = room.width.min(room.height).max(f64::MIN_POSITIVE);
        let improves = |&n: &usize| worst_aspect(&rest[..=n], side) <= worst_aspect(&rest[..n], side);
        let (strip, later) = rest.split_at(1 + (1..rest.len()).take_while(improves).count());
        let thickness = strip.iter().sum::<f64>() / side;
        let mut along = 0.0;
        for area in strip {
            let length = area / thickness;
            tiles.push(match is_column {
                true => Tile { x: room.x, y: room.y + along, width: thickness, height: length },
                false => Tile { x: room.x + along, y: room.y, width: length, height: thickness },
            });
            along += length;
        }
        room = match is_column {
            true => Tile { x: room.x + thickness, width: room.width - thickness, ..room },
            false => Tile { y: room.y + thickness, height: room.height - thickness, ..room },
        };
        rest = later;
    }
    tiles
}

fn worst_aspect(strip: &[f64], side: f64) -> f64 {
    let thickness = strip.iter().sum::<f64>() / side;
    strip
        .iter()
        .map(|area| area / thickness / thickness)
        .map(|aspect| aspect.max(1.0 / aspect))
        .fold(1.0, f64::max)
}

impl Tile {
    /// Left, top, width and height on a grid. Edges are rounded, not sizes, so neighbours still meet.
    pub fn snapped(self) -> [u32; 4] {
        // The nudge keeps an edge that two tiles reach by different sums on one side of a half.
        let snap = |edge: f64| (edge + 1e-6).round() as u32;
        let (left, top) = (snap(self.x), snap(self.y));
        let (right, bottom) = (snap(self.x + self.width), snap(self.y + self.height));
        [left, top, right.saturating_sub(left), bottom.saturating_sub(top)]
    }
}
