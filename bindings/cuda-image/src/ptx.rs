//! The declarations in PTX text.

use std::collections::{BTreeMap, BTreeSet};

use crate::Needs;

pub fn needs(text: &[u8]) -> Option<Needs> {
    let text = without_comments(&String::from_utf8_lossy(text));
    let mut needs = text.contains(".version").then(Needs::default)?;
    let mut imports = Vec::new();
    for statement in text.split(';') {
        let head = statement.split('=').next()?;
        if words(head).any(|word| word == ".extern") {
            imports.extend(function_name(head));
        } else if let Some(declaration) = global_declaration(head) {
            needs.add_variable(size(declaration)?, declaration.contains(".managed"));
        }
    }
    if !imports.is_empty() {
        let reached = reached_functions(&text);
        imports.retain(|import| reached.contains(import));
    }
    imports.iter().for_each(|import| needs.add_import(import.as_bytes()));
    Some(needs)
}

/// The function that a statement declares, or begins.
fn function_name(statement: &str) -> Option<&str> {
    let outside_brackets = statement.split_once(".func")?.1.split(['(', ')']).step_by(2);
    outside_brackets.flat_map(words).find(|word| !word.starts_with('.'))
}

/// The assembler drops every function that no kernel or variable names, directly or through others.
fn reached_functions(text: &str) -> BTreeSet<&str> {
    let functions: BTreeSet<_> = text.split(';').filter_map(function_name).collect();
    // Kernels and variables stand under no name.
    let (mut named_by, mut current) = (BTreeMap::<_, Vec<_>>::new(), None);
    for statement in text.split(';') {
        let is_root = statement.contains(".entry") || statement.contains('=');
        current = function_name(statement).or(current).filter(|_| !is_root);
        let named = words(statement).filter(|word| functions.contains(word));
        named_by.entry(current).or_default().extend(named);
    }
    let (mut reached, mut next) = (BTreeSet::new(), named_by.remove(&None).unwrap_or_default());
    while let Some(function) = next.pop() {
        reached.insert(function);
        next.extend(named_by.remove(&Some(function)).into_iter().flatten());
    }
    reached
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "(){},".contains(c)).filter(|word| !word.is_empty())
}

/// Strings go too, since a file's name may hold anything.
fn without_comments(mut text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    while let Some(at) = text.find(['/', '"']) {
        let (before, rest) = text.split_at(at);
        let enclosures = [("//", "\n"), ("/*", "*/"), ("\"", "\"")];
        let enclosed = enclosures.iter().find_map(|&(open, close)| {
            Some(rest.strip_prefix(open)?.split_once(close).map_or("", |(_, after)| after))
        });
        text = enclosed.unwrap_or(&rest[1..]);
        kept.extend([before, " "]);
    }
    kept + text
}

/// What follows `.global`, unless that is part of an instruction or says where a parameter points.
fn global_declaration(statement: &str) -> Option<&str> {
    let (before, after) = statement.rsplit_once(".global")?;
    let stands_alone = before.chars().next_back().is_none_or(|c| c.is_whitespace() || c == '}');
    (stands_alone && !before.trim_end().ends_with(".ptr")).then_some(after)
}

/// Reads such as `.align 4 .v2 .f32 first[16][4], second`.
fn size(declaration: &str) -> Option<u64> {
    let element = words(declaration).find_map(type_size)?;
    let lanes = words(declaration).find_map(|word| word.strip_prefix(".v")?.parse().ok());
    let count = |variable: &str| {
        let mut dimensions = variable.split('[').skip(1).map(dimension);
        dimensions.try_fold(lanes.unwrap_or(1), |count: u64, length| count.checked_mul(length?))
    };
    let mut counts = declaration.split(',').map(count);
    counts.try_fold(0, |sum: u64, count| sum.checked_add(count?))?.checked_mul(element)
}

fn type_size(word: &str) -> Option<u64> {
    match word.strip_prefix('.')? {
        "texref" | "samplerref" | "surfref" => Some(0),
        "b8" | "u8" | "s8" => Some(1),
        "b16" | "u16" | "s16" | "f16" => Some(2),
        "b32" | "u32" | "s32" | "f32" | "f16x2" => Some(4),
        "b64" | "u64" | "s64" | "f64" => Some(8),
        "b128" => Some(16),
        _ => None,
    }
}

/// An empty one takes its length from an initialiser, which the image would have to hold.
fn dimension(text: &str) -> Option<u64> {
    let digits = text.trim().strip_suffix(']')?.trim().trim_end_matches('U');
    let (digits, radix) = match digits.as_bytes() {
        [] => return Some(0),
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
