use roxmltree::Document;

use super::Count;

pub fn report(xml: &str, count: &mut Count) {
    let Ok(document) = Document::parse(xml) else { return };
    if !matches!(document.root_element().tag_name().name(), "testsuites" | "testsuite") {
        return;
    }
    let (mut ran, mut failed, mut skipped) = (0, 0, 0);
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        if has("skipped") {
            skipped += 1;
            continue;
        }
        ran += 1;
        if has("failure") || has("error") {
            failed += 1;
            let parts = ["classname", "name"].map(|key| case.attribute(key).unwrap_or_default());
            count.failure(&parts.join(" "));
        }
    }
    count.summary(ran, failed, skipped);
}
