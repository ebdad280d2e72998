//! What the keys of `top` do.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use vramkeeper_exporter::view::Sort;

const PAGE: usize = 10;

#[derive(Debug, Default)]
pub struct Controls {
    pub sort: Sort,
    pub reversed: bool,
    pub filter: String,
    /// Whether keys go into the filter.
    pub typing: bool,
    /// Counts the rows of all GPUs. Drawing brings it back within them.
    pub selected: usize,
    /// The first line of the list that is on the screen.
    pub scroll: usize,
    pub quit: bool,
}

impl Controls {
    pub fn press(&mut self, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c') if control => self.quit = true,
            KeyCode::Char(_) if control => {}
            KeyCode::Char(character) if self.typing => self.filter.push(character),
            KeyCode::Backspace if self.typing => drop(self.filter.pop()),
            KeyCode::Enter => self.typing = false,
            KeyCode::Esc => (self.typing, self.filter) = (false, String::new()),
            KeyCode::Char('q') => self.quit = true,
            KeyCode::Char('/') => self.typing = true,
            KeyCode::Char('s') => self.sort = self.sort.next(),
            KeyCode::Char('r') => self.reversed = !self.reversed,
            KeyCode::Up | KeyCode::Char('k') => self.selected = self.selected.saturating_sub(1),
            KeyCode::Down | KeyCode::Char('j') => self.selected = self.selected.saturating_add(1),
            KeyCode::PageUp => self.selected = self.selected.saturating_sub(PAGE),
            KeyCode::PageDown => self.selected = self.selected.saturating_add(PAGE),
            KeyCode::Home => self.selected = 0,
            KeyCode::End => self.selected = usize::MAX,
            _ => {}
        }
    }
}
