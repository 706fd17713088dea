//! What is worked out from the settings once, and again only when they have been replaced.

use super::Config;
use std::cell::RefCell;
use std::rc::Rc;

pub struct Derived<T>(RefCell<Option<(Rc<Config>, Rc<T>)>>);

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> Derived<T> {
    pub fn get(&self, config: &Rc<Config>, derive: impl FnOnce(&Config) -> T) -> Rc<T> {
        let mut known = self.0.borrow_mut();
        known.take_if(|(of, _)| !Rc::ptr_eq(of, config));
        let (_, value) = known.get_or_insert_with(|| (config.clone(), Rc::new(derive(config))));
        value.clone()
    }
}
