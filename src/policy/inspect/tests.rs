use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::wire::Json;
use Axis::{Code, DatabaseSchema, Infrastructure, PipelineConfig, SecretsIdentity};

fn cases(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| line.replace('⏎', "\n"))
}

fn assert_class(class: SqlClass, texts: &str) {
    let wrong: Vec<_> = cases(texts).filter(|it| sql_class(it) != class).collect();
    assert!(wrong.is_empty(), "not {class:?}: {wrong:#?}");
}

fn assert_commands(expected: &[Axis], scripts: &str) {
    let expected: Axes = expected.iter().copied().chain([Code]).collect();
    let found = cases(scripts).map(|it| (Inspector::default().command_axes(&it, ""), it));
    let wrong: Vec<_> = found.filter(|(axes, _)| *axes != expected).collect();
    assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
}

#[test]
fn inside_compares_whole_components_after_normalising() {
    assert_eq!(inside("/srv/app/./src//a.rs", "/srv/app/"), Some(true));
    assert_eq!(inside("/srv/app", "/srv/app"), Some(true));
    assert_eq!(inside("/../srv/app/a", "/srv/app"), Some(true));
    assert_eq!(inside("src/a.rs", "./src"), Some(true));
    assert_eq!(inside("/srv/app/../keys", "/srv/app"), Some(false));
    assert_eq!(inside("/srv/app-old/a", "/srv/app"), Some(false));
}

#[test]
fn inside_does_not_guess_what_a_server_makes_of_a_path() {
    for path in ["a", "~/a", "/srv/a\0", " /srv/a", "/srv/..\\a", "/srv/..'"] {
        assert_eq!(inside(path, "/srv"), None, "{path}");
    }
    assert_eq!(inside("src/../../src/a", "src"), None);
    assert_eq!(inside("/srv/Payroll/a", "/srv/payroll"), None);
}

#[test]
fn host_is_where_a_request_would_go() {
    let found = |url| host(url).unwrap_or_default();
    assert_eq!(found("https://Docs.Example.:8443/a@b"), "docs.example");
    assert_eq!(found("https://a.example@b.example/"), "b.example");
    assert_eq!(found("https://b.example#@a.example"), "b.example");
    assert_eq!(host("https://a.example\\@b.example/"), None);
    assert_eq!(host("a.example/path"), None);
    assert_eq!(host("file:///a"), None);
}

#[test]
fn sql_that_only_reads() {
    assert_class(
        SqlClass::Read,
        r"
        select count(*), max(id) from t where note = 'drop table t; --';
        WITH a AS (SELECT 1) SELECT * FROM a UNION SELECT 2 -- it's fine
        SELECT data #>> '{a,b}', now(), current_date FROM t WHERE id = $1;
        SELECT pg_catalog.lower(name) FROM generate_series(1, 3), t; SELECT 2
        SELECT `order` FROM `t` LIMIT 1, 2
        EXPLAIN ANALYZE SELECT 1
        SHOW TABLES
        ",
    );
}

#[test]
fn sql_that_writes_however_much_it_looks_like_a_query() {
    assert_class(
        SqlClass::Write,
        "
        INSERT INTO t VALUES (1)
        BEGIN; UPDATE t SET a = 1; COMMIT
        WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone
        SELECT * FROM t FOR UPDATE
        SELECT setval('s', 1)
        SELECT 1 FROM t ORDER BY (SELECT pg_terminate_backend(1))
        SELECT count(*) FILTER (WHERE nextval('s') > 0) FROM t
        SELECT * FROM our_function(1)
        SELECT public.lower('a')
        EXPLAIN ANALYZE DELETE FROM t
        ",
    );
}

#[test]
fn sql_that_changes_or_might_change_the_schema() {
    assert_class(
        SqlClass::Schema,
        r"
        ALTER TABLE t ADD COLUMN a int
        TRUNCATE t
        COMMIT; DROP TABLE t
        SELECT 1 END; DROP TABLE t
        SELECT * INTO copy FROM t
        GRANT ALL ON t TO bob
        DO $$ BEGIN DROP TABLE t; END $$
        CALL tidy()
        COPY t TO PROGRAM 'gzip'
        SELECT dblink_exec('db', 'DROP TABLE t')
        SELECT '\'; DROP TABLE t; -- '
        SELECT '\''; DROP TABLE t; nonsense -- '
        SELECT 1 /* /* */ ; DROP TABLE t; -- */
        SELECT 1 /*! INTO OUTFILE 'a' */
        SELEC 1
        ;
        ",
    );
}

#[test]
fn huge_or_deep_sql_is_given_up_on() {
    for text in [
        format!("SELECT 1{}", "+1".repeat(100_000)),
        format!("SELECT {}1", "(".repeat(10_000)),
        format!("SELECT * FROM {}t", "(".repeat(45)),
        format!("SELECT {}", "CAST(".repeat(45)),
        format!("SELECT {}", "NOT ".repeat(45) + "("),
        format!("SELECT {}", "position(".repeat(45)),
        format!("SELECT {}", "CASE WHEN ".repeat(45)),
    ] {
        assert_eq!(sql_class(&text), SqlClass::Schema);
    }
    let longest = format!("SELECT 1{}", "+1".repeat(4_990));
    assert_eq!(sql_class(&longest), SqlClass::Read);
}

#[test]
fn written_paths_have_axes() {
    for (axis, paths) in [
        (Code, "src/main.rs README.md docs/environment.md keys.rs"),
        (Code, ".github/dependabot.yml src/charts/Bar.tsx"),
        (DatabaseSchema, "db/migrations/1.sql /a/migrations a.prisma"),
        (Infrastructure, "main.tf k8s/web.yaml helm/app/values.yaml"),
        (PipelineConfig, "/a/.github/workflows/ci.yml .gitlab-ci.yml"),
        (PipelineConfig, "a/../.GitHub/x/../Workflows/ci.yml .github"),
        (PipelineConfig, r"C:\a\.github\workflows\ci.yml"),
        (PipelineConfig, ".mcp.json .cursor/mcp.json .husky/pre-push"),
        (Infrastructure, "/a/deployment.yaml"),
        (SecretsIdentity, ".env /a/.env.local tls.key .ssh/config"),
    ] {
        for path in paths.split(' ') {
            let axes = Inspector::default().path_axes(path);
            assert_eq!(axes, [axis].into(), "{path}");
        }
    }
}

#[test]
fn everyday_commands_are_code() {
    assert_commands(
        &[],
        r#"
        cargo test 2>&1 | tail -n 5 > out.txt
        terraform plan && kubectl get pods -n "$NAMESPACE"
        git commit -m "terraform apply; it's next" # helm install
        echo kubectl apply; grep -r 'DROP TABLE' migrations
        for f in *.rs; do wc -l "$f"; done
        if [ -f a ]; then FOO=$(pwd) npm test; fi
        cat > notes.md <<'END'⏎terraform apply $(x)⏎END
        psql -d app -c 'SELECT 1'
        bash -eo pipefail scripts/test.sh
        psql -Ualice -Atc 'SELECT 1'; psql --version
        docker compose up -d mysql
        git checkout -b "$BRANCH"; git commit -m rm "$FILE"
        curl -XPOST "$URL"; rm -rf target/* ./*.o
        git apply <<'END'⏎--- a/src/a.rs⏎+++ b/src/a.rs⏎END
        find . -name '*.o' -exec rm {} \;
        "#,
    );
}

#[test]
fn apply_commands_are_found_wherever_they_stand() {
    assert_commands(
        &[Infrastructure],
        r#"
        terraform -chdir=prod apply -auto-approve
        /usr/bin/terra"form" ap\ply
        terraform \⏎  apply
        cd a && helm template . | kubectl -n prod apply -f -
        sudo -u deploy env A=1 timeout 5m terraform apply
        unheard-of-wrapper --flag -- terraform destroy
        bash -lc "sh -c 'terraform apply'"
        docker exec box sh -c 'true; terraform apply'
        ssh host 'cd a; helm upgrade a b'
        echo "$(terraform apply)"
        echo `terraform apply` ${A:-b}
        diff <(terraform apply) a
        (true; { terraform apply; }) &
        terraform $ACTION
        terraform {apply,}
        echo apply | xargs terraform
        sh <<END⏎terraform apply⏎END
        cat <<END⏎$(terraform apply)⏎END
        python3 -c 'import os; os.system("terraform apply")'
        echo x >> main.tf
        sed -ri s/a/b/ main.tf
        yq -i .a=1 values.yaml
        curl -sSLo main.tf https://acme.test
        find . -name '*.tf' -delete
        git -C a checkout old -- main.tf
        patch -p1 <<'END'⏎--- a/main.tf⏎+++ b/main.tf⏎END
        apply_patch '*** Begin Patch⏎*** Add File: main.tf⏎+a'
        cat > web.YAML <<END⏎apiVersion: v1⏎kind: Pod⏎END
        "#,
    );
    assert_commands(
        &[DatabaseSchema],
        "
        npx prisma@6 migrate deploy
        python manage.py migrate
        bundle exec rails db:migrate
        psql app -c 'DROP TABLE t'
        psql -c 'SELECT 1' -qc 'DROP TABLE t'
        docker exec db mysql -e'DROP TABLE t'
        sqlite3 app.db 'DROP TABLE t'
        ",
    );
    assert_commands(
        &[PipelineConfig],
        "
        cd .github/workflows && echo x | tee ci.yml
        pushd .github/workflows; echo x > ci.yml
        sed -i s/a/b/ .gitlab-ci.yml
        ",
    );
    assert_commands(
        &[DatabaseSchema, SecretsIdentity],
        "
        cat a.sql | psql app
        cat a.sql | docker exec -i db psql
        psql -qf a.sql -c 'SELECT 1'
        ",
    );
    assert_commands(&[SecretsIdentity], "gh secret set A\ncp a .env");
}

#[test]
fn a_command_that_cannot_be_read_touches_every_axis() {
    assert_commands(
        Axis::ALL,
        r#"
        echo 'unclosed
        echo $(unclosed
        $PROGRAM apply
        sudo "$(echo terraform)" apply
        $'\x74erraform' apply
        /usr/bin/terr?form apply
        eval "$SCRIPT"
        sh -c "$SCRIPT"
        cat script | sh
        cat script | bash -o pipefail
        git apply changes.diff
        patch -p1 < changes.diff
        echo x > .gith?b/workflows/ci.yml
        env -S 'terraform apply'
        echo x > "$FILE"
        echo "$(case a in a) terraform apply;; esac)"
        ((a<<2))⏎terraform apply⏎2
        "#,
    );
    assert_commands(Axis::ALL, &"$(".repeat(50_000));
    assert_commands(Axis::ALL, &"eval ".repeat(1_000));
}

#[test]
fn a_policy_adds_patterns() {
    let patterns = |paths: &str, commands: &str| {
        let patterns = Patterns {
            paths: vec![paths.to_owned()],
            commands: vec![commands.to_owned()],
        };
        Inspector::new(&[(Infrastructure, patterns)].into())
    };
    let inspector = patterns("ops/", "make deploy*").unwrap();
    assert_eq!(inspector.path_axes("/a/ops/b/c"), [Infrastructure].into());
    let axes = inspector.command_axes("make -j2 deploy-eu > .env", "");
    assert_eq!(axes, [Code, Infrastructure, SecretsIdentity].into());
    assert_eq!(patterns("ops/[", "a").unwrap_err().pattern, "ops/[");
    assert_eq!(patterns("a", " ").unwrap_err().pattern, " ");
}

#[test]
fn arguments_are_read_in_each_of_their_usual_shapes() {
    let axes = |args: &'static str| {
        let args = Json::parse(args).unwrap();
        Inspector::default().axes(Arguments::usual("run_sql"), &args.tree())
    };
    for args in [
        r#"{"command": "terraform apply"}"#,
        r#"{"Command": ["sh", "-c", "terraform apply"]}"#,
        r#"{"command": "terraform", "args": ["apply"]}"#,
        r#"{"commands": ["ls", "terraform apply"]}"#,
        r#"{"command": "rm web.yaml", "workdir": "/a/k8s"}"#,
        r#"{"relativePath": "a.tf", "relative_path": "a.rs"}"#,
        r#"{"files": [{"path": "a.rs"}, {"path": "a.tf"}]}"#,
        r#"{"path": "web.yaml", "content": "apiVersion: v1\nkind: Pod"}"#,
    ] {
        assert_eq!(axes(args), [Code, Infrastructure].into(), "{args}");
    }
    assert_eq!(
        axes(r#"{"query": "DROP TABLE t"}"#),
        [DatabaseSchema].into()
    );
    assert_eq!(axes(r#"{"sql": "DROP ROLE a"}"#), [SecretsIdentity].into());
    assert_eq!(axes(r#"{"sql": "DELETE FROM t", "a": ".env"}"#), [].into());
}

#[test]
fn a_query_that_may_be_prose_counts_only_if_it_is_sql() {
    let axes = |tool, query| {
        let args = Json::of(&serde_json::json!({"query": query}));
        Inspector::default().axes(Arguments::usual(tool), &args.tree())
    };
    assert_eq!(axes("write_query", "DROP TABLE t"), [DatabaseSchema].into());
    assert_eq!(axes("query_docs", "how do I drop a table?"), [].into());
    assert_eq!(axes("search", "truncate string"), [].into());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_before_an_apply_on_its_own_line_hides_it(before in r#"[a-c $(){}<>|&;`#=\n-]{0,24}"#) {
        let axes = Inspector::default().command_axes(&format!("{before}\nterraform apply"), "");
        prop_assert!(axes.contains(&Infrastructure));
    }
}
