use proptest::prelude::*;

use super::*;

#[test]
fn a_statement_is_shown_without_its_values_and_is_summarised() {
    for (sql, text, summary) in [
        (
            "select *\n  from shop.orders o JOIN \"Order Lines\" l on l.id = o.id -- note\n where o.id = $1;",
            "select * from shop.orders o JOIN \"Order Lines\" l on l.id = o.id where o.id = $1",
            "SELECT shop.orders \"Order Lines\"",
        ),
        (
            r"UPDATE ONLY users SET a = 'it''s', b = E'\'', c = $x$ $$ $x$, d = -1.5e3, e = TRUE, f2 = x'1F'",
            "UPDATE ONLY users SET a = ?, b = ?, c = ?, d = -?, e = ?, f2 = x?",
            "UPDATE users",
        ),
        (
            "INSERT INTO t (a, b) VALUES ($1, now()), ($2, now()), (3, 4) ON CONFLICT (a) DO UPDATE SET a = 1, (b) = (2)",
            "INSERT INTO t (a, b) VALUES ($1, now()) ON CONFLICT (a) DO UPDATE SET a = ?, (b) = (?)",
            "INSERT t",
        ),
        (
            "SELECT extract(day FROM at), a IS DISTINCT FROM b FROM t WHERE id IN (1, 2, $3) AND f(1, 2) FOR UPDATE",
            "SELECT extract(day FROM at), a IS DISTINCT FROM b FROM t WHERE id IN (?) AND f(?, ?) FOR UPDATE",
            "SELECT t",
        ),
        (
            "/* a /* nested */ 'comment */ WITH gone AS (DELETE FROM a RETURNING *) INSERT INTO b TABLE gone",
            "WITH gone AS (DELETE FROM a RETURNING *) INSERT INTO b TABLE gone",
            "DELETE a INSERT b",
        ),
        (
            "alter role ada password 'hunter2",
            "alter role ada password ?",
            "ALTER",
        ),
        ("'hunter2'", "?", "postgresql"),
        ("", "", "postgresql"),
    ] {
        let outline = Outline::of(sql);
        assert_eq!((&*outline.text, &*outline.summary), (text, summary));
    }
}

#[test]
fn a_transaction_is_noticed_only_where_a_statement_begins_one() {
    for (sql, want) in [
        ("begin", true),
        ("SELECT 1; /* now */ START TRANSACTION; SELECT 2", true),
        ("SELECT start FROM trips", false),
        ("DO $$ DECLARE n int; BEGIN END $$", false),
    ] {
        assert_eq!(Outline::of(sql).may_begin_transaction, want, "{sql}");
    }
}

/// `hunter2` amid awkward characters, in each way that SQL has to write a string or a comment.
fn secret() -> impl Strategy<Value = String> {
    let noise = r#"['"\\$/*; \né-]{0,4}"#;
    (noise, noise, 0..6).prop_map(|(before, after, form)| {
        let secret = format!("{before}hunter2{after}");
        let escaped = secret.replace('\\', r"\\").replace('\'', r"\'");
        match form {
            0 => format!("'{}'", secret.replace('\'', "''")),
            1 => format!("E'{escaped}'"),
            2 => format!("e'a'\n'{escaped}'"),
            3 => format!("$é_1${secret}$é_1$"),
            4 => format!("/* {} */ 1", secret.replace('*', "")),
            _ => format!("--{}\n1", secret.replace('\n', "")),
        }
    })
}

proptest! {
    #[test]
    fn no_value_is_shown_and_what_follows_it_is(first in secret(), second in secret()) {
        let outline = Outline::of(&format!("SELECT {first}, {second} FROM t"));
        prop_assert_eq!(outline.text.replace("? ?", "?"), "SELECT ?, ? FROM t");
        prop_assert_eq!(outline.summary, "SELECT t");
    }

    #[test]
    fn any_text_has_a_bounded_outline(
        piece in r#"(SELECT |FROM |VALUES|IN|[()'"\\$/*;,. é1e-]){0,12}"#,
        times in 1..600_usize,
    ) {
        let sql = piece.repeat(times);
        let outline = Outline::of(&sql);
        prop_assert!(outline.text.len() <= MAX_TEXT && outline.summary.len() <= MAX_SUMMARY);
        prop_assert!(sql.is_char_boundary(outline.length));
    }
}
