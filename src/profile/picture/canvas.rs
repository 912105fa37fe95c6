//! Rectangles and text on an image, in a font that is part of the program.

use image::RgbImage;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use crate::profile::colour::{Rgb, mix};

#[derive(Clone, Copy)]
pub(super) struct Font(FontWeight, RasterHeight);

impl Font {
    pub const LARGE: Self = Self(FontWeight::Bold, RasterHeight::Size24);
    pub const MEDIUM: Self = Self(FontWeight::Bold, RasterHeight::Size20);
    pub const SMALL: Self = Self(FontWeight::Bold, RasterHeight::Size16);
    pub const PLAIN: Self = Self(FontWeight::Regular, RasterHeight::Size16);

    pub fn height(self) -> u32 {
        self.1.val() as u32
    }

    pub fn width(self, text: &str) -> u32 {
        self.advance() * text.chars().count() as u32
    }

    /// How many letters fit in `pixels`.
    pub fn columns(self, pixels: u32) -> usize {
        (pixels / self.advance()) as usize
    }

    fn advance(self) -> u32 {
        get_raster_width(self.0, self.1) as u32
    }
}

pub(super) struct Canvas(pub RgbImage);

impl Canvas {
    pub fn fill(&mut self, [left, top, width, height]: [u32; 4], colour: Rgb) {
        for y in top..(top + height).min(self.0.height()) {
            for x in left..(left + width).min(self.0.width()) {
                self.0.put_pixel(x, y, image::Rgb(colour));
            }
        }
    }

    /// The font covers Latin-1. Other letters show as `?`.
    pub fn text(&mut self, mut left: u32, top: u32, text: &str, font: Font, ink: Rgb) {
        let glyph = |c| get_raster(c, font.0, font.1).or_else(|| get_raster('?', font.0, font.1));
        for glyph in text.replace('→', "->").chars().filter_map(glyph) {
            for (y, row) in (top..).zip(glyph.rows()) {
                for (x, &coverage) in (left..).zip(row) {
                    if let Some(pixel) = self.0.get_pixel_mut_checked(x, y) {
                        pixel.0 = mix(pixel.0, ink, f64::from(coverage) / 255.0);
                    }
                }
            }
            left += font.advance();
        }
    }
}
