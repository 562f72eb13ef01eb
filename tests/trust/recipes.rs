use std::io::{Read, Write};

use ablate::recipe::{Packing, Verifying, pack};
use zip::write::SimpleFileOptions;

use super::*;

type Entries = Vec<(String, Vec<u8>)>;

fn entries(path: &Path) -> Entries {
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
    let read = |at| {
        let (mut entry, mut bytes) = (archive.by_index(at).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (entry.name().unwrap().into_owned(), bytes)
    };
    (0..zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap().len()).map(read).collect()
}

/// Saves `run.zip`, changed, as `changed.zip`.
fn repack(desk: &Desk, change: impl FnOnce(&mut Entries)) {
    let mut all = entries(&desk.path("run.zip"));
    change(&mut all);
    let mut archive = zip::ZipWriter::new(std::fs::File::create(desk.path("changed.zip")).unwrap());
    for (name, bytes) in all {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap();
}

fn replace(entries: &mut Entries, name: &str, old: &str, new: &str) {
    let (_, bytes) = entries.iter_mut().find(|(entry, _)| entry == name).unwrap();
    let text = String::from_utf8(bytes.clone()).unwrap();
    assert_holds(&text, old);
    *bytes = text.replace(old, new).into_bytes();
}

/// A desk with `run.zip`, the recipe of a script that has an import and reads a file.
fn packed(flags: &str) -> Desk {
    let desk = Desk::new();
    desk.write("study/lib/size.rhai", "export const EPOCHS = 2;\r\n// ''' \"\"\" \\ é\n");
    let body = STUDY.replace("epochs: 2", "epochs: size::EPOCHS").replace(".prices", ".prices.join(extra)");
    desk.write("study/main.rhai", &format!("import \"lib/size\" as size;\nlet extra = read(param(\"extra\"));{body}"));
    save(&table([("symbol", texts(&["A", "B"])), ("size", numbers(&[1.0, 2.0]))]), &desk.path("extra.parquet"));
    desk.ablate("run study/main.rhai --data data --set extra=extra.parquet --out out", 0);
    desk.ablate(&format!("pack out --to run.zip {flags}"), 0);
    desk
}

#[test]
fn each_experiment_is_identical_when_packed_and_verified_elsewhere() {
    let (lab, elsewhere, experiments) = (Lab::new(), Lab::new(), experiments());
    let out = lab.folder.path().join("out");
    let suite = lab.host.run_suite(&experiments, &Inputs { out: Some(out.clone()), ..small() }).unwrap();
    for ((name, _), run) in experiments.iter().zip(suite.runs) {
        assert!(run.unwrap().is_complete(), "{name}");
        let recipe = elsewhere.folder.path().join(name);
        pack(&out.join(name), &recipe, &Packing::default()).unwrap();
        let found = elsewhere.host.verify(&recipe, &Verifying { data: small().data, ..Verifying::default() }).unwrap();
        assert!(found.is_identical() && found.files > 3, "{name}: {:?} {:?}", found.inputs, found.results);
    }
    assert_eq!(files_in(&elsewhere.folder.path().join("store")), 0);
    let again = lab.host.run_suite(&experiments, &small()).unwrap();
    assert!(again.runs.into_iter().flat_map(|run| run.unwrap().studies).all(|study| study.trained == 0));
}

#[test]
fn a_lockfile_records_the_run_and_a_recipe_with_data_needs_nothing_else() {
    let desk = packed("--with-data");
    let lock: toml::Table = desk.read("out/ablate.lock").parse().unwrap();
    let names = |list: &str| -> Vec<&str> {
        lock[list].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
    };
    assert_eq!(names("scripts"), ["lib/size.rhai", "main.rhai"]);
    assert_eq!(names("inputs"), ["dataset.toml", "prices.parquet", "extra.parquet"]);
    assert_eq!(lock["studies"][0]["seeds"].to_string(), "[0, 1]");
    assert_eq!(lock["settings"]["extra"].as_str(), Some("extra.parquet"));
    let results =
        lock["results"].as_array().unwrap().iter().find(|file| file["name"].as_str() == Some("results.csv")).unwrap();
    assert_eq!(results["text"].as_str().unwrap(), desk.read("out/results.csv"));
    let prices = blake3::hash(&std::fs::read(desk.path("data/prices.parquet")).unwrap());
    assert_eq!(lock["inputs"][1]["hash"].as_str().unwrap(), prices.to_hex().as_str());

    let private = desk.path("").display().to_string();
    assert!(!String::from_utf8_lossy(&entries(&desk.path("run.zip"))[0].1).contains(&private));
    let elsewhere = Desk(tempfile::tempdir().unwrap());
    std::fs::copy(desk.path("run.zip"), elsewhere.path("run.zip")).unwrap();
    assert_holds(&elsewhere.ablate("verify run.zip --jobs 1", 0), "identical");
    assert_eq!(files_in(&elsewhere.path("")), 1);
}

#[test]
fn a_recipe_without_data_asks_for_each_input_and_names_a_changed_price() {
    let desk = packed("");
    assert_holds(&desk.ablate("verify run.zip", 2), "--data DIR");
    assert_holds(&desk.ablate("verify run.zip --data data", 2), "--set extra=PATH");
    let verify = "verify run.zip --data data --set extra=extra.parquet";
    desk.write("data/dataset.toml", "# A comment changes nothing.\nmarket = \"XNYS\"\n");
    assert_holds(&desk.ablate(verify, 0), "identical");

    let prices = walks(&["A", "B"], 200, 0);
    let mut close = column::numbers(&prices, "close").unwrap();
    close[190] *= 1.01;
    save(&with(&prices, [("close", from_numbers(close))]), &desk.path("data/prices.parquet"));
    let printed = desk.ablate(verify, 1);
    ["input: prices.parquet of the dataset differs", "results.csv differs in", "rmse"]
        .iter()
        .for_each(|part| assert_holds(&printed, part));
    assert!(!printed.contains("extra.parquet"), "{printed}");
    assert_holds(&desk.ablate("pack out --to late.zip --with-data", 2), "prices.parquet of the dataset has changed");
}

#[test]
fn a_changed_script_byte_figure_or_saved_model_is_named() {
    let desk = packed("--with-data");
    for new in ["= 3;", "= ?;"] {
        repack(&desk, |entries| replace(entries, "scripts/lib/size.rhai", "= 2;", new));
        assert_holds(&desk.ablate("verify changed.zip", 1), "script lib/size.rhai differs, first in line 1");
    }
    let results = desk.read("out/results.csv");
    let mape = results.lines().nth(1).unwrap().split(',').nth(6).unwrap();
    repack(&desk, |entries| replace(entries, "ablate.lock", mape, &(mape.parse::<f64>().unwrap() - 0.25).to_string()));
    assert_holds(&desk.ablate("verify changed.zip", 1), "by at most 2.500e-1");

    let model = std::fs::read_dir(desk.path("out/models")).unwrap().next().unwrap().unwrap();
    std::fs::write(model.path(), "other weights").unwrap();
    let named = format!("models/{} in the output folder has changed", model.file_name().display());
    assert_holds(&desk.ablate("verify out --data data --set extra=extra.parquet", 1), &named);
    assert_holds(&desk.ablate("pack out --to late.zip", 2), &named);
    desk.ablate("run study/main.rhai --data data --set extra=extra.parquet --out out", 0);
    desk.ablate("pack out --to late.zip", 0);
}

#[test]
fn a_pretrained_model_travels_with_a_recipe_and_a_changed_weight_file_is_named() {
    let (desk, model) = (Desk::new(), repository("tests/reference/encoders/distilbert"));
    let script = r#"simulate(#{ symbols: 1, days: 5 }).news.clean_text().embed(pretrained(param("model"))).write("vectors.parquet");"#;
    desk.write("embed.rhai", script);
    assert!(
        desk.command("run embed.rhai --out out --set")
            .arg(format!("model={}", model.display()))
            .output()
            .unwrap()
            .status
            .success()
    );
    desk.ablate("pack out --to bare.zip", 0);
    assert_holds(&desk.ablate("verify bare.zip", 2), "--allow-network");
    desk.ablate("pack out --to run.zip --with-data", 0);
    assert_holds(&desk.ablate("verify run.zip", 0), "identical");
    repack(&desk, |entries| {
        let (_, weights) = entries.iter_mut().find(|(name, _)| name.ends_with("model.safetensors")).unwrap();
        let at = weights.len() - 4;
        weights[at] ^= 1;
    });
    assert_holds(&desk.ablate("verify changed.zip", 1), "model.safetensors of model");
}

#[test]
fn a_recipe_with_paths_that_lead_outside_is_refused() {
    let desk = packed("--with-data");
    let absolute = desk.path("planted").display().to_string();
    for name in ["../planted", "scripts/../../planted", "..\\planted", &absolute] {
        repack(&desk, |entries| entries.push((name.to_owned(), b"x".to_vec())));
        assert_holds(&desk.ablate("verify changed.zip", 2), "leads outside it");
        repack(&desk, |entries| {
            replace(entries, "ablate.lock", "\"lib/size.rhai\"", &format!("'{}'", name.replace('\\', "/")))
        });
        assert_holds(&desk.ablate("verify changed.zip", 2), "leads outside it");
    }
    assert!(!desk.path("planted").exists());
    let mut archive = zip::ZipWriter::new(std::fs::File::create(desk.path("link.zip")).unwrap());
    archive.add_symlink("data", desk.path("data").display().to_string(), SimpleFileOptions::default()).unwrap();
    archive.finish().unwrap();
    assert_holds(&desk.ablate("verify link.zip", 2), "leads outside it");
}

#[test]
fn a_recipe_that_unpacks_to_more_than_it_declares_or_than_is_plausible_is_refused() {
    let desk = packed("");
    const SIZE: u32 = 3_000_017;
    repack(&desk, |entries| entries.push(("padding".to_owned(), vec![0; SIZE as usize])));
    let honest = std::fs::read(desk.path("changed.zip")).unwrap();
    for (declared, expected) in [(100u32, "the 100 bytes that it declares"), (4_000_000_000, "would unpack to")] {
        let mut bytes = honest.clone();
        let places: Vec<usize> = (0..bytes.len() - 4).filter(|&at| bytes[at..at + 4] == SIZE.to_le_bytes()).collect();
        places.into_iter().for_each(|at| bytes[at..at + 4].copy_from_slice(&declared.to_le_bytes()));
        std::fs::write(desk.path("changed.zip"), bytes).unwrap();
        assert_holds(&desk.ablate("verify changed.zip", 2), expected);
    }
}

#[test]
fn a_recipes_own_settings_open_neither_files_nor_addresses() {
    let desk = packed("--with-data");
    let outside = desk.path("extra.parquet").display().to_string();
    repack(&desk, |entries| {
        replace(entries, "ablate.lock", "extra = \"extra.parquet\"", &format!("extra = '{outside}'"))
    });
    assert_holds(&desk.ablate("verify changed.zip", 2), "it is outside the recipe");

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    for (call, expected) in [
        (format!("simulate().news.clean_text().translate(\"{address}\").rows();"), "a recipe has no network"),
        ("pretrained(\"some/model\");".to_owned(), "outside the recipe"),
    ] {
        repack(&desk, |entries| {
            replace(entries, "ablate.lock", "[settings]", &format!("[settings]\nservice = '{address}'"));
            replace(entries, "scripts/main.rhai", "let extra", &format!("{call} let extra"));
        });
        assert_holds(&desk.ablate("verify changed.zip", 1), expected);
    }
    assert!(listener.accept().is_err());
}

#[test]
fn what_is_no_recipe_gets_a_message_and_is_never_overwritten() {
    let desk = packed("");
    let whole = std::fs::read(desk.path("run.zip")).unwrap();
    std::fs::write(desk.path("cut.zip"), &whole[..whole.len() / 2]).unwrap();
    assert_holds(&desk.ablate("verify cut.zip", 2), "damaged or cut short");
    assert_holds(&desk.ablate("verify data/prices.parquet", 2), "no recipe");
    assert_holds(&desk.ablate("pack data --to new.zip", 2), "ablate.lock");
    assert_holds(&desk.ablate("pack out --to study/main.rhai", 2), "is there already");
    repack(&desk, |entries| entries.retain(|(name, _)| name != "ablate.lock"));
    assert_holds(&desk.ablate("pack out --to changed.zip", 2), "is there already");
    assert_holds(&desk.ablate("verify run.zip --out out", 2), "would overwrite");
    desk.write("out/tables.tex", "better figures");
    assert_holds(
        &desk.ablate("verify out --data data --set extra=extra.parquet", 1),
        "tables.tex in the output folder",
    );
    repack(&desk, |entries| replace(entries, "ablate.lock", "version = 2", "version = 3"));
    assert_holds(&desk.ablate("verify changed.zip", 2), "upgrade ablate");
}
