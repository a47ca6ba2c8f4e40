//! The operators, which panic on overflow in every build.

use std::array;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

use super::{Resource, Tail};

macro_rules! operator {
    ($op:ident $method:ident, $assign:ident $assign_method:ident, $checked:ident, $message:literal) => {
        impl $op<&Resource> for &Resource {
            type Output = Resource;
            #[inline]
            #[track_caller]
            fn $method(self, other: &Resource) -> Resource {
                let head =
                    array::from_fn(|i| self.head[i].$checked(other.head[i]).expect($message));
                let wide = self.tail.is_some() || other.tail.is_some();
                let tail = if wide {
                    Tail::combine(self.tail(), other.tail(), |a, b| a.$checked(b).expect($message))
                } else {
                    None
                };
                Resource { head, tail }
            }
        }

        impl $op<&Resource> for Resource {
            type Output = Resource;
            #[inline]
            #[track_caller]
            fn $method(self, other: &Resource) -> Resource {
                (&self).$method(other)
            }
        }

        impl $op for Resource {
            type Output = Resource;
            #[inline]
            #[track_caller]
            fn $method(self, other: Resource) -> Resource {
                (&self).$method(&other)
            }
        }

        impl $op<Resource> for &Resource {
            type Output = Resource;
            #[inline]
            #[track_caller]
            fn $method(self, other: Resource) -> Resource {
                self.$method(&other)
            }
        }

        impl $assign for Resource {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, other: Resource) {
                self.$assign_method(&other);
            }
        }

        impl $assign<&Resource> for Resource {
            #[inline]
            #[track_caller]
            fn $assign_method(&mut self, other: &Resource) {
                let head =
                    array::from_fn(|i| self.head[i].$checked(other.head[i]).expect($message));
                if let Some(tail) = &other.tail {
                    self.tail =
                        Tail::combine(self.tail(), &tail.0, |a, b| a.$checked(b).expect($message));
                }
                self.head = head;
            }
        }
    };
}

operator!(Add add, AddAssign add_assign, checked_add, "overflow when adding resources");
operator!(Sub sub, SubAssign sub_assign, checked_sub, "overflow when subtracting resources");

impl Mul<u64> for &Resource {
    type Output = Resource;
    #[inline]
    #[track_caller]
    fn mul(self, count: u64) -> Resource {
        self.checked_mul(count).expect("overflow when multiplying a resource")
    }
}

impl Mul<u64> for Resource {
    type Output = Resource;
    #[inline]
    #[track_caller]
    fn mul(self, count: u64) -> Resource {
        &self * count
    }
}

impl<'a> Sum<&'a Resource> for Resource {
    fn sum<I: Iterator<Item = &'a Resource>>(resources: I) -> Self {
        resources.fold(Self::ZERO, Add::add)
    }
}

impl Sum for Resource {
    fn sum<I: Iterator<Item = Resource>>(resources: I) -> Self {
        resources.fold(Self::ZERO, Add::add)
    }
}
