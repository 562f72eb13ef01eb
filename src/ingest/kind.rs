//! The tables that can be imported, their columns, and what vendors call those.

use std::str::FromStr;

use crate::error::{Error, Result};

/// A table of a dataset that files can be imported into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Daily bars.
    Prices,
    /// Headlines.
    News,
    /// The dates of earnings announcements.
    Earnings,
    /// Figures of filings.
    Fundamentals,
    /// The names of companies.
    Symbols,
}

/// The column of news that marks a collector's rows, with the host of the feed. A path or query may hold a secret.
pub(super) const COLLECTED_FROM: &str = "collected_from";

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Symbol,
    Date,
    Instant,
    /// The time of day that goes with the row's date. It is not stored by itself.
    TimeOfDay,
    /// The zone of the row's time. It is not stored by itself.
    Zone,
    Timing,
    Number,
    Text,
}

/// A column that the dataset gives a meaning.
#[derive(Clone, Copy)]
pub(super) struct Role {
    pub name: &'static str,
    pub holds: Holds,
    /// A file must have it, and a row without it is skipped.
    pub required: bool,
    /// Its names in files, best first, in lower case with only letters and digits.
    pub aliases: &'static str,
}

const fn optional(name: &'static str, holds: Holds, aliases: &'static str) -> Role {
    Role { name, holds, required: false, aliases }
}

const fn required(name: &'static str, holds: Holds, aliases: &'static str) -> Role {
    Role { name, holds, required: true, aliases }
}

const SYMBOL: Role = optional(
    "symbol",
    Holds::Symbol,
    "symbol ticker tscode tickersymbol stocksymbol stockcode symbols tickers stock stocks tic ric code instrument \
     windcode sinfowindcode seccode orderbookid 股票代码 证券代码 代码 股票代號 證券代號 kodesaham kode emiten saham \
     kürzel isin wkn símbolo symbole コード 銘柄コード 종목코드 relatedtickers related",
);
const TIME: Role =
    optional("time", Holds::TimeOfDay, "time timeofday 时间 時間 发布时间 waktu jam uhrzeit zeit hora heure 時刻 시간");
const ZONE: Role =
    optional("time_zone", Holds::Zone, "timezone tz timezonename utcoffset 时区 時區 zonawaktu zeitzone");

const PRICES: [Role; 9] = [
    required(
        "date",
        Holds::Date,
        "date tradedate tradingdate tradingday datetime timestamp datadate dtyyyymmdd 日期 交易日期 交易日 tanggal datum \
         handelstag fecha data 日付 날짜 일자 day time opentime localtime gmttime 时间 交易时间 t",
    ),
    required(
        "close",
        Holds::Number,
        "close closeprice closingprice closelast pxlast last lastprice 收盘 收盘价 收盤 收盤價 penutupan tutup terakhir \
         schluss schlusskurs zuletzt letzter cierre último fechamento clôture dernier 終値 종가 price kurs harga c",
    ),
    SYMBOL,
    TIME,
    optional(
        "open",
        Holds::Number,
        "open openprice openingprice pxopen 开盘 开盘价 開盤 開盤價 pembukaan buka eröffnung eröffnungskurs eroeffnung \
         eröffn erster apertura abertura ouverture ouv 始値 시가 o",
    ),
    optional(
        "high",
        Holds::Number,
        "high highprice pxhigh 最高 最高价 最高價 tertinggi hoch tageshoch höchstkurs höchst máximo máxima plushaut 高値 \
         고가 max h",
    ),
    optional(
        "low",
        Holds::Number,
        "low lowprice pxlow 最低 最低价 最低價 terendah tief tagestief tiefstkurs tiefst mínimo mínima plusbas 安値 저가 \
         min l",
    ),
    optional(
        "adj_close",
        Holds::Number,
        "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjusted 复权收盘价 后复权收盘价 \
         前复权收盘价 調整後終値 수정종가",
    ),
    optional(
        "volume",
        Holds::Number,
        "volume vol pxvolume totalvolume sharestraded totaltradedquantity noofshares realvolume 成交量 成交股数 成交股數 \
         volumen stück stücke 出来高 거래량 tickvol tickvolume v",
    ),
];

const NEWS: [Role; 10] = [
    required(
        "published",
        Holds::Instant,
        "published publishedat publishedutc timepublished publishtime publishedtime pubtime providerpublishtime datetime \
         timestamp publisheddate publishdate publicationdate datepublished pubdate date createdat created createdutc \
         发布日期 日期 发布时间 tanggal datum veröffentlicht fecha 日付 날짜 time 时间 waktu zeit",
    ),
    required(
        "title",
        Holds::Text,
        "title headline headlines articletitle newstitle 标题 新闻标题 標題 judul judulberita titel überschrift \
         schlagzeile título titular titre 見出し タイトル 제목 text news",
    ),
    SYMBOL,
    TIME,
    ZONE,
    optional("collected", Holds::Instant, "collected knownat collectedat crawldate crawledat scrapedat fetchedat"),
    optional("body", Holds::Text, "body content text article summary description 内容 新闻内容 正文 摘要 isi inhalt"),
    optional(
        "source",
        Holds::Text,
        "source sourcename publisher publishername provider site 来源 文章来源 sumber quelle fuente",
    ),
    optional("category", Holds::Text, "category topic section 分类 类别 kategori kategorie"),
    optional("label", Holds::Text, "label sentimentlabel sentiment sentimen 情感 标签"),
];

const EARNINGS: [Role; 6] = [
    required(
        "date",
        Holds::Date,
        // Beside any of the others, a plain date is the end of the fiscal period.
        "earningsdate announcementdate announcedate reporteddate actualdate anndate anndats rdq noticedate releasedate \
         earningsreleasedate announced datereported 公告日期 公告日 披露日期 reportdate reportingdate date datetime \
         startdatetime timestamp 日期 tanggal datum fecha",
    ),
    SYMBOL,
    ZONE,
    optional(
        "timing",
        Holds::Timing,
        "timing earningscalltime calltime reporttime releasetime beforeaftermarket session when hour time anntims 时间 waktu",
    ),
    optional(
        "eps_estimate",
        Holds::Number,
        "epsestimate epsestimated estimatedeps epsforecast consensuseps epsest estimate",
    ),
    optional("eps_actual", Holds::Number, "epsactual actualeps reportedeps eps actual"),
];

const FUNDAMENTALS: [Role; 12] = [
    required(
        "period_end",
        Holds::Date,
        "periodend periodenddate periodending fiscaldateending fiscalperiodend enddate end quarterend reportperiod \
         periodofreport datadate 报告期 截止日期 报告日 stichtag periode reportdate asofdate date period",
    ),
    required(
        "filed",
        Holds::Date,
        "knownat filed fileddate filingdate fillingdate datefiled filedat accepteddate publishdate published datekey \
         fanndate anndate announcementdate rdq 公告日期 公告日 披露日期 veröffentlicht tanggalpublikasi",
    ),
    SYMBOL,
    optional(
        "revenue",
        Holds::Number,
        "revenue revenues totalrevenue sales netsales 营业收入 营业总收入 pendapatan umsatz",
    ),
    optional("net_income", Holds::Number, "netincome netincomeloss netprofit nincome 净利润 lababersih nettogewinn"),
    optional("total_assets", Holds::Number, "totalassets assets 总资产 资产总计 totalaset bilanzsumme"),
    optional(
        "equity",
        Holds::Number,
        "equity totalequity stockholdersequity shareholdersequity totalstockholdersequity totalshareholderequity 股东权益 \
         股东权益合计 ekuitas eigenkapital",
    ),
    optional("debt", Holds::Number, "debt totaldebt"),
    optional(
        "operating_cash_flow",
        Holds::Number,
        "operatingcashflow cashfromoperations netcashprovidedbyoperatingactivities 经营活动产生的现金流量净额",
    ),
    optional("free_cash_flow", Holds::Number, "freecashflow fcf 自由现金流"),
    optional("revenue_fiscal_year", Holds::Number, "revenuefiscalyear"),
    optional("net_income_fiscal_year", Holds::Number, "netincomefiscalyear"),
];

const SYMBOLS: [Role; 3] = [
    required("symbol", Holds::Symbol, SYMBOL.aliases),
    required(
        "name",
        Holds::Text,
        "name companyname company securityname security 名称 股票名称 股票简称 证券简称 nama namaperusahaan unternehmen",
    ),
    optional("aliases", Holds::Text, "aliases alias 别名"),
];

impl Kind {
    pub(super) const ALL: [Self; 5] = [Self::Prices, Self::News, Self::Earnings, Self::Fundamentals, Self::Symbols];

    /// The table's name, such as `prices`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prices => "prices",
            Self::News => "news",
            Self::Earnings => "earnings",
            Self::Fundamentals => "fundamentals",
            Self::Symbols => "symbols",
        }
    }

    /// Its columns, in the order in which they pick from a file's. The first tells data from titles and footers.
    pub(super) fn roles(self) -> &'static [Role] {
        match self {
            Self::Prices => &PRICES,
            Self::News => &NEWS,
            Self::Earnings => &EARNINGS,
            Self::Fundamentals => &FUNDAMENTALS,
            Self::Symbols => &SYMBOLS,
        }
    }

    /// The columns that a new table starts with, in order, whether or not the files have them.
    pub(super) fn leading(self) -> &'static [&'static str] {
        match self {
            Self::Prices => &["symbol", "date", "open", "high", "low", "close", "volume"],
            Self::News => &["symbol", "published", "title"],
            Self::Earnings => &["symbol", "date"],
            Self::Fundamentals => &["symbol", "period_end", "filed"],
            Self::Symbols => &["symbol", "name"],
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    /// The kind with this name. Fails if there is none.
    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|kind| kind.name() == name);
        found.ok_or_else(|| Error::unknown("table", name, Self::ALL.map(Self::name)))
    }
}
