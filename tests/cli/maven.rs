//! This test runs the real Maven, offline, with the plugins that Debian packages.

use serde_json::json;

use crate::support::{World, assert_contains, assert_has};

const PARENT: &str = "<project><modelVersion>4.0.0</modelVersion>
    <groupId>shop</groupId><artifactId>all</artifactId><version>1</version><packaging>pom</packaging>
    <modules><module>cart</module><module>tax</module></modules>
    <properties><maven.compiler.source>8</maven.compiler.source>
        <maven.compiler.target>8</maven.compiler.target><forkCount>0</forkCount></properties>
    <dependencies><dependency>
        <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
    </dependency></dependencies></project>";

/// An agent that adds a function to the last module, with a test that cannot compile without it.
const ADD_FUNCTION: &str = r"
    sed -i '$i static int twice(int x) {\n return 2 * x;\n}' tax/src/main/java/Code.java
    sed -i '$i @Test public void doubles() { Assert.assertEquals(6, Code.twice(3)); }' \
        tax/src/test/java/CodeTest.java";

#[test]
#[ignore = "needs Maven and Debian's packages of its plugins"]
fn work_on_one_module_is_proven_once_maven_gets_its_options() {
    let mut world = World::without_commits();
    world.link_programs(&["mvn"]);
    world.set_env("MAVEN_OPTS", "-Dmaven.repo.local=/usr/share/maven-repo -XX:TieredStopAtLevel=1");
    for name in ["cart", "tax"] {
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion><artifactId>{name}</artifactId>
            <parent><groupId>shop</groupId><artifactId>all</artifactId><version>1</version></parent>
            </project>"
        );
        let test =
            "import org.junit.*;\npublic class CodeTest {\n@Test public void loads() {}\n}\n";
        world.write(&format!("{name}/pom.xml"), &pom);
        world.write(&format!("{name}/src/main/java/Code.java"), "class Code {\n}\n");
        world.write(&format!("{name}/src/test/java/CodeTest.java"), test);
    }
    // Java ignores `HOME`, so the project keeps Maven away from the machine's own files and from the network.
    world.commit(&[
        ("pom.xml", PARENT),
        (".gitignore", "target/\nno-home/\n"),
        (".mvn/maven.config", "--offline"),
        (".mvn/jvm.config", "-Duser.home=no-home"),
    ]);

    let args = ["do", "Double it", "--json", "--id=t", "--agent-command", ADD_FUNCTION];
    let stopped = world.run(&args).exits(1).json();
    assert_contains(&stopped["failure"]["reason"], "your environment has `MAVEN_OPTS`");
    assert!(world.events("iteration_started").is_empty());

    world.configure("engine: {passEnv: [MAVEN_OPTS]}");
    world.run(&["retry", "t"]).succeeds();
    world.run(&["run", "--until-idle"]).succeeds();
    let expected =
        json!({"verdict": "proven", "after": {"tests": {"runners": ["JUnit"], "ran": 3}}});
    assert_has(&world.json(&["receipt", "t"]), &expected);
}
