//! The items of a feed, and which of them the dataset has already.

use std::panic::catch_unwind;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use foldhash::HashSet;
use jiff::Timestamp;

use crate::error::{Error, ErrorKind, Result};
use crate::ingest::folder::Folder;
use crate::ingest::kind::COLLECTED_FROM;
use crate::market::{Market, TITLE, raw};
use crate::table::{SYMBOL, column};
use crate::text::without_markup;

/// In bytes. Feeds that carry whole articles would swell the table.
const LONGEST_TITLE: usize = 2_000;
const LONGEST_BODY: usize = 10_000;
const GUID: &str = "guid";

/// An entry of a feed.
pub(super) struct Item {
    pub title: String,
    pub body: Option<String>,
    pub published: i64,
    collected: i64,
    host: String,
    source: String,
    category: Option<String>,
    url: Option<String>,
    guid: Option<String>,
}

/// The entries that have a title, stamped as collected now. `host` stands in for a feed with no title.
pub(super) fn parse(bytes: &[u8], host: &str) -> Result<Vec<Item>> {
    // The parser's own ids for entries without one can be random.
    let parser = || feed_rs::parser::Builder::new().id_generator(|_, _, _| String::new()).build();
    let feed = catch_unwind(|| parser().parse(bytes).map_err(|cause| cause.to_string()));
    let feed = feed.unwrap_or_else(|_| Err("it is corrupt".to_owned()));
    let feed = feed.map_err(|cause| {
        Error::new(ErrorKind::Network, format!("it is malformed, or no RSS, Atom or JSON feed: {cause:.200}"))
    })?;
    let plain = |text: &str, longest: usize| {
        let mut text = without_markup(&text[..text.floor_char_boundary(20 * longest)]);
        text.truncate(text.floor_char_boundary(longest));
        Some(text).filter(|text| !text.is_empty())
    };
    let source = feed.title.and_then(|title| plain(&title.content, 200)).unwrap_or_else(|| host.to_owned());
    let collected = Timestamp::now().as_microsecond();
    let item = |entry: feed_rs::model::Entry| {
        let body = entry.summary.map(|summary| summary.content).or(entry.content.and_then(|content| content.body));
        let body = body.and_then(|body| plain(&body, LONGEST_BODY));
        // Newsflashes have only a text.
        let title = entry
            .title
            .and_then(|title| plain(&title.content, LONGEST_TITLE))
            .or_else(|| plain(body.as_ref()?, 300))?;
        let published = entry.published.or(entry.updated).map(|time| time.timestamp_micros());
        let url = entry
            .links
            .into_iter()
            .find(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"))
            .map(|link| link.href);
        // Nothing was published after it was read, whatever the feed's clock says.
        let published = published.filter(|time| (1..collected).contains(time));
        // With no id, link or date, only its title tells that it has been seen.
        let is_bare = entry.id.is_empty() && url.is_none() && published.is_none();
        let guid = if is_bare { Some(title.clone()) } else { Some(entry.id).filter(|id| !id.is_empty()) };
        Some(Item {
            title,
            body,
            published: published.unwrap_or(collected),
            collected,
            host: host.to_owned(),
            source: source.clone(),
            category: entry.categories.first().and_then(|category| plain(&category.term, 200)),
            url,
            guid,
        })
    };
    let mut items: Vec<Item> = feed.entries.into_iter().filter_map(item).collect();
    // An id that two entries share identifies neither.
    let mut seen = HashSet::default();
    let shared: HashSet<String> =
        items.iter().filter_map(|item| item.guid.clone()).filter(|id| !seen.insert(id.clone())).collect();
    for item in items.iter_mut().filter(|item| item.guid.as_ref().is_some_and(|id| shared.contains(id))) {
        item.guid = Some(item.title.clone());
    }
    Ok(items)
}

/// Each way in which two rows of one symbol are the same item.
#[derive(PartialEq, Eq, Hash)]
enum Sameness<'a> {
    /// In another feed.
    TitleAndDay(&'a str, i32),
    /// With a new date, or with none.
    TitleAndId(&'a str, &'a str),
    /// With a corrected title. An id alone will not do, since some feeds number their items afresh.
    IdAndTime(&'a str, &'a str, i64),
}

/// The rows of `new` that repeat neither a stored row nor an earlier one of their own, by position.
pub(super) fn unseen(stored: Option<&RecordBatch>, new: &RecordBatch, market: &Market) -> Result<Vec<u32>> {
    let read = |table: &RecordBatch| -> Result<_> {
        let [symbols, titles, guids, urls, sources] =
            [SYMBOL, TITLE, GUID, "url", "source"].map(|name| raw::trimmed(table, name));
        Ok(([symbols?, titles?, guids?, urls?, sources?], column::instants(table, "published")?))
    };
    let (new, stored) = (read(new)?, stored.map(read).transpose()?);
    fn keys<'a>(
        texts: &'a [StringArray; 5],
        row: usize,
        time: i64,
        market: &Market,
    ) -> impl Iterator<Item = (&'a str, Sameness<'a>)> + use<'a> {
        let [symbol, title, guid, url, source] =
            texts.each_ref().map(|texts| if texts.is_valid(row) { texts.value(row) } else { "" });
        let id = if guid.is_empty() { url } else { guid };
        let keys = [
            Some(Sameness::TitleAndDay(title, market.local_date(time))),
            (!id.is_empty()).then_some(Sameness::TitleAndId(title, id)),
            (!guid.is_empty()).then_some(Sameness::IdAndTime(source, guid, time)),
        ];
        keys.into_iter().flatten().map(move |key| (symbol, key))
    }
    let mut seen = HashSet::default();
    if let Some((texts, times)) = &stored {
        let wanted: HashSet<&str> = new.0[1].iter().flatten().collect();
        let rows = (0..times.len()).filter(|&row| texts[2].is_valid(row) || wanted.contains(texts[1].value(row)));
        seen.extend(rows.flat_map(|row| keys(texts, row, times[row], market)));
    }
    let is_unseen = |&row: &u32| {
        let keys: Vec<_> = keys(&new.0, row as usize, new.1[row as usize], market).collect();
        let is_unseen = keys.iter().all(|key| !seen.contains(key));
        seen.extend(keys);
        is_unseen
    };
    Ok((0..new.1.len() as u32).filter(is_unseen).collect())
}

/// Rows of news, one for each item and symbol.
pub(super) fn table(rows: &[(Option<&str>, &Item)], folder: &Folder) -> Result<RecordBatch> {
    let texts = |text: fn(&Item) -> Option<&str>| -> ArrayRef {
        Arc::new(rows.iter().map(|row| text(row.1)).collect::<StringArray>())
    };
    Ok(RecordBatch::try_from_iter([
        (SYMBOL, Arc::new(rows.iter().map(|row| row.0).collect::<StringArray>()) as ArrayRef),
        ("published", folder.instants(rows.iter().map(|row| Some(row.1.published)))),
        (TITLE, texts(|item| Some(&item.title))),
        ("body", texts(|item| item.body.as_deref())),
        ("source", texts(|item| Some(&item.source))),
        ("category", texts(|item| item.category.as_deref())),
        ("collected", folder.instants(rows.iter().map(|row| Some(row.1.collected)))),
        (COLLECTED_FROM, texts(|item| Some(&item.host))),
        ("url", texts(|item| item.url.as_deref())),
        (GUID, texts(|item| item.guid.as_deref())),
    ])?)
}
