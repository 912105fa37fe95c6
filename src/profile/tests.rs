use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::picture::{heatmap, svg};
use super::testing::{folded_text, id, profile};
use super::tree::CallTree;
use super::treemap::{Tile, squarify};
use super::*;

const STACKS: &str = "main;walk;walk;hash 6\nmain;walk 1\nmain;save;hash 2\nmain 1\n";

fn rows(profile: &Profile) -> Vec<table::Row> {
    table::rows(profile, &CallTree::top_down(profile, None))
}

/// Each bar as its depth, name, and edges in percent.
fn bars(profile: &Profile, tree: &CallTree, zoom: NodeId) -> Vec<String> {
    let describe = |bar: tree::Bar| {
        let name = &profile.function(tree.frame(bar.frame).function).name;
        format!("{} {name} {:.0}-{:.0}", bar.depth, bar.left * 100.0, bar.right * 100.0)
    };
    tree.layout(zoom, 0.0).into_iter().skip(1).map(describe).collect()
}

#[test]
fn recursion_counts_once_in_a_total() {
    let profile = profile(STACKS);
    let row = |row: &table::Row| (&*profile.function(row.function).name, row.own.samples, row.total.samples);
    let found: Vec<_> = rows(&profile).iter().map(row).collect();
    assert_eq!(found, [("hash", 8, 8), ("main", 1, 10), ("walk", 1, 7), ("save", 0, 2)]);

    let relatives = relatives::of(&profile, id(&profile, "walk"));
    let named = |list: &[(FunctionId, Cost)]| -> Vec<_> {
        list.iter().map(|(id, cost)| (&*profile.function(*id).name, cost.samples)).collect()
    };
    assert_eq!(named(&relatives.callers), [("main", 7), ("walk", 6)]);
    assert_eq!(named(&relatives.callees), [("walk", 6), ("hash", 6)]);
}

#[test]
fn a_flame_graph_zooms_inverts_and_searches() {
    let profile = profile(STACKS);
    let tree = CallTree::top_down(&profile, None);
    assert_eq!(bars(&profile, &tree, ROOT)[..3], ["1 main 0-100", "2 walk 0-70", "2 save 70-90"]);
    let walks = tree.outermost(|function| function == id(&profile, "walk"));
    assert_eq!(walks.iter().map(|&it| tree.frame(it).cost.samples).collect::<Vec<_>>(), [7]);
    assert_eq!(
        bars(&profile, &tree, walks[0]),
        ["1 main 0-100", "2 walk 0-100", "3 walk 0-86", "4 hash 0-86"]
    );

    let inverted = bars(&profile, &CallTree::inverted(&profile, None), ROOT);
    assert_eq!(
        inverted[..5],
        ["1 hash 0-80", "1 main 80-90", "1 walk 90-100", "2 walk 0-60", "2 save 60-80"]
    );
}

#[test]
fn a_comparison_is_by_share_and_keeps_what_has_gone() {
    let old = profile("app;main;scan 900\napp;main;save.part.0 100\n");
    let new = profile(
        "app 1 1.0: 5 cycles: \n\t1 save (/b)\n\t2 main (/b)\n\napp 1 1.1: 5 cycles: \n\t3 hash (/b)\n\t2 main (/b)\n\n",
    );
    let both = diff::compare(&old, &new);
    let mut rows = rows(&both);
    diff::sort_by_change(&mut rows, both.total());
    let change = |row: &table::Row| {
        format!("{} {}", both.function(row.function).name, units::points(row.own.change(both.total())))
    };
    assert_eq!(
        rows.iter().map(change).collect::<Vec<_>>(),
        ["scan -90.0", "hash +50.0", "save +40.0", "main 0.0"]
    );
    assert!(bars(&both, &CallTree::top_down(&both, None), ROOT).contains(&"2 scan 0-45".into()));
    assert_eq!(diff::overall(both.total(), &both), "Total 1,000 → 10 (-99%)");
    assert_eq!(folded_text(&diff::compare(&old, &old)), "app;main;save 100 100\napp;main;scan 900 900\n");
}

#[test]
fn a_damaged_blob_is_refused() {
    let mut profile = profile(STACKS);
    profile.nodes[1].parent = 2;
    assert_eq!(Profile::from_blob(&serde_json::to_vec(&profile).unwrap()), None);
}

#[test]
fn the_heatmap_gives_area_by_self_time_and_runs_from_red_to_blue() {
    let profile = profile("main;hot 90\nmain;cold 9\nmain;rest 1\n");
    let picture = heatmap::render(&profile, &rows(&profile), "title", 2, heatmap::DEFAULT_SIZE);
    let area = |level| picture.pixels().filter(|pixel| pixel.0 == colour::heat(level)).count() as f64;
    assert!((area(1.0) / area(0.1) - 10.0).abs() < 0.5, "{} and {}", area(1.0), area(0.1));
    let ([red, _, blue], [cold_red, _, cold_blue]) = (colour::heat(1.0), colour::heat(0.1));
    assert!(red / 2 > blue && cold_blue / 2 > cold_red);
}

#[test]
fn names_stay_text_in_an_svg() {
    let profile = profile("main;</title><script>a&b 1\n");
    let text = svg::render(&profile, &CallTree::top_down(&profile, None), "<b>");
    assert!(text.contains("<title>&lt;/title&gt;&lt;script&gt;a&amp;b (1 sample, 100.0%)</title>"));
    assert!(!text.contains("<script") && !text.contains("<b>"));
}

#[test]
fn squarifying_matches_the_example_of_the_paper() {
    let tiles = squarify(
        &[6.0, 6.0, 4.0, 3.0, 2.0, 2.0, 1.0],
        Tile { width: 600.0, height: 400.0, ..Tile::default() },
    );
    let snapped: Vec<_> = tiles.iter().map(|tile| tile.snapped()).collect();
    assert_eq!(snapped[..4], [[0, 0, 300, 200], [0, 200, 300, 200], [300, 0, 171, 233], [471, 0, 129, 233]]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn tiles_cover_their_room_exactly_once(sizes in prop::collection::vec(1..500u32, 1..30), width in 1..60u32, height in 1..30u32) {
        let sizes: Vec<f64> = sizes.into_iter().map(f64::from).collect();
        let mut cells = vec![0; (width * height) as usize];
        for tile in squarify(&sizes, Tile { width: width.into(), height: height.into(), ..Tile::default() }) {
            let [left, top, across, down] = tile.snapped();
            (0..across * down).for_each(|i| cells[((top + i / across) * width + left + i % across) as usize] += 1);
        }
        prop_assert!(cells.iter().all(|&covers| covers == 1));
    }
}
