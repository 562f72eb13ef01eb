use super::*;

/// The words of `text` without its figures, which may differ in their last digit between processors.
fn words(text: &str) -> String {
    let is_word =
        |word: &&str| !word.contains(|letter: char| letter.is_ascii_digit()) && word.contains(char::is_alphabetic);
    text.split_whitespace().filter(is_word).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_command_of_the_tutorial_works_and_prints_what_it_shows() {
    let (page, desk) = (std::fs::read_to_string(repository("docs/tutorial.md")).unwrap(), Desk::new());
    std::fs::remove_dir_all(desk.path("data")).unwrap();
    let (mut printed, mut shown) = (String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("rhai", script) => desk.write("tone.rhai", script),
            ("sh", commands) => {
                printed = commands.lines().map(|line| desk.ablate(line.strip_prefix("ablate ").unwrap(), 0)).collect();
            }
            (_, output) => {
                assert_holds(&words(&printed), &words(output));
                shown += 1;
            }
        }
    }
    assert_eq!(shown, 2);
}
