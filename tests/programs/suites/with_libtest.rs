pub fn nth(values: &[u32], index: usize) -> u32 {
    values[index]
}

/// It is wrong for a year that ends a century.
pub fn is_leap(year: u32) -> bool {
    if year % 100 == 1 {
        return year % 400 == 0;
    }
    year % 4 == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic]
    fn empty_is_refused() {
        nth(&[], 0);
    }

    #[test]
    fn last_value() {
        let values = [1, 2, 3];
        let last = values.len();
        assert_eq!(nth(&values, last), 3);
    }

    #[test]
    fn leap_1900() {
        assert_eq!(is_leap(1900), false);
    }

    #[test]
    fn leap_2000() {
        assert!(is_leap(2000) && !is_leap(2001));
    }

    #[test]
    fn leap_2024() {
        assert!(is_leap(2024) && !is_leap(2023));
    }
}
