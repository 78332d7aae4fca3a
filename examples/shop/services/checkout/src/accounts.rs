//! Accounts, their passwords and their sessions. The database holds only hashes of secrets.

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use bosun::{Error, Pool, Result, postgres};
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Clone)]
pub(crate) struct Accounts {
    pub(crate) database: postgres::Pool,
    pub(crate) hashing: Pool,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Credentials {
    #[schema(pattern = "^[a-z0-9-]{1,32}$", example = "ada")]
    name: String,
    #[schema(min_length = 8, max_length = 128, example = "correct horse")]
    password: String,
}

/// Someone who has logged in.
pub(crate) struct Customer {
    pub(crate) name: String,
    password_hash: String,
}

impl Accounts {
    pub(crate) async fn register(&self, Credentials { name, password }: Credentials) -> Result<()> {
        check_name("name", &name)?;
        check_password(&password)?;
        let hash = move || Argon2::default().hash_password(password.as_bytes());
        let hash = self.hashing.run(hash).await??.to_string();
        let insert = sqlx::query("INSERT INTO accounts VALUES ($1, $2) ON CONFLICT DO NOTHING");
        match insert
            .bind(name)
            .bind(hash)
            .execute(&self.database)
            .await?
            .rows_affected()
        {
            0 => Err(Error::conflict("that name is taken")),
            _ => Ok(()),
        }
    }

    /// Returns a new session's token.
    pub(crate) async fn log_in(
        &self,
        Credentials { name, password }: Credentials,
    ) -> Result<String> {
        check_name("name", &name)?;
        let wrong = || Error::unauthenticated("the name or the password is wrong");
        let select = sqlx::query_scalar("SELECT password_hash FROM accounts WHERE name = $1");
        let hash: Option<String> = select.bind(&name).fetch_optional(&self.database).await?;
        if !self.verify(password, &hash.ok_or_else(wrong)?).await? {
            return Err(wrong());
        }
        let insert = sqlx::query_scalar(
            "WITH new AS (SELECT gen_random_uuid()::text AS token),
             saved AS (INSERT INTO sessions SELECT sha256(token::bytea), $1 FROM new)
             SELECT token FROM new",
        );
        Ok(insert.bind(name).fetch_one(&self.database).await?)
    }

    pub(crate) async fn customer(&self, token: &str) -> Result<Customer> {
        let select = sqlx::query_as(
            "SELECT name, password_hash FROM sessions JOIN accounts ON name = account
             WHERE token_hash = sha256($1) AND expires_at > now()",
        );
        match select
            .bind(token.as_bytes())
            .fetch_optional(&self.database)
            .await?
        {
            Some((name, password_hash)) => Ok(Customer {
                name,
                password_hash,
            }),
            None => Err(Error::unauthenticated(
                "log in, and send the token as a bearer token",
            )),
        }
    }

    /// Spending takes the password again, so that a stolen token cannot.
    pub(crate) async fn confirm(&self, customer: &Customer, password: String) -> Result<()> {
        match self.verify(password, &customer.password_hash).await? {
            true => Ok(()),
            false => Err(Error::forbidden("the password is wrong")),
        }
    }

    async fn verify(&self, password: String, hash: &str) -> Result<bool> {
        check_password(&password)?;
        let hash = PasswordHash::new(hash)?;
        let verify = move || Argon2::default().verify_password(password.as_bytes(), &hash);
        Ok(self.hashing.run(verify).await?.is_ok())
    }
}

/// Accounts and products are named alike.
pub(crate) fn check_name(field: &str, name: &str) -> Result<()> {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    if !(1..=32).contains(&name.len()) || !name.bytes().all(allowed) {
        return Err(Error::invalid(format!(
            "{field} has 1 to 32 of a-z, 0-9 and -"
        )));
    }
    Ok(())
}

fn check_password(password: &str) -> Result<()> {
    if !(8..=128).contains(&password.chars().count()) {
        return Err(Error::invalid("password has 8 to 128 characters"));
    }
    Ok(())
}
